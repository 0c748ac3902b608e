import "temml/dist/Temml-Local.css";

export { default } from "temml";
