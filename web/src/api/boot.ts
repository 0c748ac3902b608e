import { parseJson } from "./json";
import type { Schemas } from "./types";

/** The data for the initial render, which the server embeds in the HTML document. */
export const bootData: Schemas["BootData"] = parseJson(
  document.getElementById("boot")?.textContent ?? "",
);
