// The card renderer for results of the `library` tool source.
import "./library.css";
import { Library } from "lucide-react";
import type { ToolCardRenderer } from "../agents/cards";
import { LineClamp } from "../agents/components";
import { toObjectArray, toText } from "../agents/json";
import { Notice } from "../ui/Notice";

export const LIBRARY_CARD_RENDERER: ToolCardRenderer = {
  icon: Library,
  getSubject: ({ query }) => toText(query),
  renderResult: ({ passages, notice }) =>
    Array.isArray(passages) && (
      <>
        {notice && <Notice>{toText(notice)}</Notice>}
        {passages.length === 0 && <p className="quiet">Nothing in the library matches.</p>}
        {toObjectArray(passages).map(({ title, source, text }, index) => (
          // biome-ignore lint/suspicious/noArrayIndexKey: A tool result is immutable.
          <figure key={index}>
            <figcaption>
              <bdi className="found-title">{toText(title)}</bdi>{" "}
              <bdi className="quiet">{toText(source)}</bdi>
            </figcaption>
            <LineClamp>
              <p className="passage" dir="auto">
                {toText(text)}
              </p>
            </LineClamp>
          </figure>
        ))}
      </>
    ),
};
