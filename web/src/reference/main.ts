import "swagger-ui-dist/swagger-ui.css";
import SwaggerUI from "swagger-ui-dist/swagger-ui-bundle.js";

// `validatorUrl: null` stops Swagger UI from sending the document's URL to an external validator.
SwaggerUI({ url: "/openapi.json", dom_id: "#root", validatorUrl: null, deepLinking: true });
