// Shared components of tool call cards. Untrusted text is never inserted as HTML.
import { ChevronRight } from "lucide-react";
import { type ReactNode, useLayoutEffect, useRef, useState } from "react";
import { LinkPatternContext, Markdown } from "../markdown/Markdown";
import { formatCount } from "../ui/format";
import { isJsonObject, toText } from "./json";

const HTTP_URL_PATTERN = /^https?:\/\//i;

export function ExternalLink({ url, children }: { url: unknown; children: ReactNode }) {
  const href = toText(url);
  if (!HTTP_URL_PATTERN.test(href)) return children;
  return (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  );
}

/** A disclosure widget that mounts `children` only while it is open. */
export function Collapsible({ label, children }: { label: string; children: ReactNode }) {
  const [isOpen, setIsOpen] = useState(false);
  return (
    <details className="fold" onToggle={(event) => setIsOpen(event.currentTarget.open)}>
      <summary>
        <ChevronRight /> {label}
      </summary>
      {isOpen && <div className="fold-content">{children}</div>}
    </details>
  );
}

/** Clips `children` to a few lines, and adds a button to expand them if they overflow. */
export function LineClamp({ children }: { children: ReactNode }) {
  const containerRef = useRef<HTMLDivElement>(null);
  const [isExpanded, setIsExpanded] = useState(false);
  const [isOverflowing, setIsOverflowing] = useState(false);
  useLayoutEffect(() => {
    const element = containerRef.current;
    if (!element || isExpanded) return;
    const measureOverflow = () => setIsOverflowing(element.scrollHeight > element.clientHeight);
    const observer = new ResizeObserver(measureOverflow);
    observer.observe(element);
    measureOverflow();
    return () => observer.disconnect();
  }, [isExpanded]);
  return (
    <div>
      <div
        ref={containerRef}
        className={isExpanded ? undefined : isOverflowing ? "clamp faded" : "clamp"}
      >
        {children}
      </div>
      {isOverflowing && (
        <button type="button" className="show-more" onClick={() => setIsExpanded(!isExpanded)}>
          {isExpanded ? "Show less" : "Show more"}
        </button>
      )}
    </div>
  );
}

/** Renders Markdown from a tool result. Only HTTP and HTTPS URLs become links. */
export const MarkdownBody = ({ text }: { text: unknown }) =>
  !!toText(text) && (
    <LineClamp>
      <LinkPatternContext value={HTTP_URL_PATTERN}>
        <Markdown text={toText(text)} />
      </LinkPatternContext>
    </LineClamp>
  );

const MAX_DEPTH = 3;
const MAX_ENTRIES = 50;

/**
 * Renders `value` as nested lists of keys and values. Strings are shown without quotes or escape
 * sequences.
 */
export function JsonValue({ value, depth = 0 }: { value: unknown; depth?: number }) {
  const entries = isJsonObject(value) || Array.isArray(value) ? Object.entries(value) : [];
  if (entries.length === 0 || depth === MAX_DEPTH)
    return <div className="plain">{toText(value) || JSON.stringify(value)}</div>;
  const visibleEntries = entries.slice(0, MAX_ENTRIES);
  return (
    <>
      {Array.isArray(value) ? (
        <ul className="value-list">
          {visibleEntries.map(([key, item]) => (
            <li key={key}>
              <JsonValue value={item} depth={depth + 1} />
            </li>
          ))}
        </ul>
      ) : (
        <dl className="value-fields">
          {visibleEntries.map(([key, item]) => (
            <div key={key}>
              <dt>{key}</dt>
              <dd>
                <JsonValue value={item} depth={depth + 1} />
              </dd>
            </div>
          ))}
        </dl>
      )}
      {entries.length > visibleEntries.length && (
        <p className="quiet">
          {formatCount(entries.length - visibleEntries.length)} more in the raw result
        </p>
      )}
    </>
  );
}
