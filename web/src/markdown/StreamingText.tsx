import { useLayoutEffect, useRef } from "react";

/**
 * Renders `text` by updating only the changed suffix of its text node. React would replace the
 * whole text, which clears the user's selection.
 */
export function StreamingText({ text }: { text: string }) {
  const spanRef = useRef<HTMLSpanElement>(null);
  useLayoutEffect(() => {
    const node = spanRef.current?.firstChild as globalThis.Text | null;
    if (!node) return spanRef.current?.append(text);
    const previousText = node.data;
    let prefixLength = text.startsWith(previousText) ? previousText.length : 0;
    while (prefixLength < previousText.length && previousText[prefixLength] === text[prefixLength])
      prefixLength++;
    node.replaceData(prefixLength, previousText.length - prefixLength, text.slice(prefixLength));
  }, [text]);
  return <span ref={spanRef} />;
}
