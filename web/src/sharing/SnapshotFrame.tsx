import "./snapshot.css";
import type { SyntheticEvent } from "react";

const STYLE_PATTERN = /<style>(.*?)<\/style>/s;

interface SnapshotFrameProps {
  html: string;
  title: string;
  onLoad?: (document: Document) => void;
}

/** Renders a self-contained HTML document in a sandbox that runs no script. */
export function SnapshotFrame({ html, title, onLoad }: SnapshotFrameProps) {
  function handleLoad({ currentTarget: frame }: SyntheticEvent<HTMLIFrameElement>) {
    const view = frame.contentWindow as (Window & typeof globalThis) | null;
    if (!view) return;
    // The frame inherits this page's content security policy, which blocks a `style` element but
    // allows a constructed style sheet.
    const sheet = new view.CSSStyleSheet();
    sheet.replaceSync(STYLE_PATTERN.exec(html)?.[1] ?? "");
    view.document.adoptedStyleSheets = [sheet];
    // The frame's base URL is this page's, so a link to a fragment would navigate away.
    for (const link of view.document.querySelectorAll("a")) {
      const href = link.getAttribute("href") ?? "";
      link.href = href.startsWith("#") ? `about:srcdoc${href}` : href;
      if (!href.startsWith("#")) Object.assign(link, { target: "_blank", rel: "noreferrer" });
    }
    frame.dataset.ready = "";
    onLoad?.(view.document);
  }
  return (
    <iframe
      key={html}
      className="snapshot-frame"
      title={title}
      sandbox="allow-same-origin allow-popups allow-popups-to-escape-sandbox"
      srcDoc={html.replace(STYLE_PATTERN, "")}
      onLoad={handleLoad}
    />
  );
}
