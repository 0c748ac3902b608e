import { Autocomplete } from "@base-ui/react/autocomplete";
import { Search } from "lucide-react";
import { type ReactNode, useRef, useState } from "react";

const MAX_VISIBLE_ITEMS = 100;

interface SearchListProps<T> {
  label: string;
  /** Returns the items that match `query`. */
  getItems: (query: string) => T[];
  getKey: (item: T) => string;
  onSelect: (item: T) => void;
  /** Called when the query changes, so that the caller can fetch items from the server. */
  onQueryChange?: (query: string) => void;
  emptyState: ReactNode;
  autoFocus?: boolean;
  children: (item: T) => ReactNode;
}

/** Returns whether `text` contains every word of `query`, ignoring case. */
export const matchesQuery = (query: string, text: string) =>
  query
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.toLowerCase().includes(word));

export function SearchList<T>({
  label,
  getItems,
  getKey,
  onSelect,
  onQueryChange,
  emptyState,
  autoFocus,
  children,
}: SearchListProps<T>) {
  const [query, setQuery] = useState("");
  const inputRef = useRef<HTMLInputElement>(null);
  // The query is selected, not cleared. If the list stays open, its matches remain available for
  // another selection, and typing replaces the query.
  function handleSelect(item: T) {
    inputRef.current?.select();
    onSelect(item);
  }
  const matchingItems = getItems(query.trim());
  const items = new Map(
    matchingItems.slice(0, MAX_VISIBLE_ITEMS).map((item) => [getKey(item), item]),
  );
  return (
    <Autocomplete.Root
      open
      inline
      mode="none"
      autoHighlight="always"
      keepHighlight
      items={[...items.keys()]}
      value={query}
      onValueChange={(value, { reason }) => reason !== "item-press" && setQuery(value)}
    >
      <div className="search-box">
        <Search />
        <Autocomplete.Input
          ref={inputRef}
          aria-label={label}
          placeholder={label}
          autoFocus={autoFocus}
          onChange={(event) => onQueryChange?.(event.target.value)}
        />
      </div>
      <Autocomplete.List className="search-results" aria-label="Results">
        {[...items].map(([key, item], index) => (
          <Autocomplete.Item
            key={key}
            value={key}
            index={index}
            className="option"
            onClick={() => handleSelect(item)}
          >
            {children(item)}
          </Autocomplete.Item>
        ))}
      </Autocomplete.List>
      {matchingItems.length === 0 && <div className="search-note">{emptyState}</div>}
      {matchingItems.length > MAX_VISIBLE_ITEMS && (
        <p className="search-foot">
          Type to find the other {matchingItems.length - MAX_VISIBLE_ITEMS}.
        </p>
      )}
    </Autocomplete.Root>
  );
}
