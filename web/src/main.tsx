import "./ui/tokens.css";
import "./ui/base.css";
import "./ui/controls.css";

import { flushSync } from "react-dom";
import { createRoot } from "react-dom/client";
import { App } from "./app/App";

const root = createRoot(document.getElementById("root") as HTMLElement);
// Render synchronously, so that the first frame already shows the session.
flushSync(() => root.render(<App />));

// Preload these chunks on the first user input, so that menus and dialogs open without delay.
function preloadOverlays() {
  Promise.allSettled([import("./ui/MenuPopup"), import("./app/CommandPalette")]);
}
addEventListener("pointermove", preloadOverlays, { once: true });
addEventListener("keydown", preloadOverlays, { once: true });
