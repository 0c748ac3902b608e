import { Columns2 } from "lucide-react";
import { useCallback, useState } from "react";
import { getErrorMessage } from "../api/client";
import { Link } from "../app/router";
import { Button } from "../ui/Button";
import { Dialog } from "../ui/Dialog";
import { closeDialog } from "../ui/dialogs";
import { formatPlural } from "../ui/format";
import { LoadingState, Notice } from "../ui/Notice";
import { ItemSummary, SearchBox } from "./components";
import { type ListedItem, listItems } from "./items";
import { useDebouncedQuery, useSearch } from "./useSearch";

/** `target` is the value of the selected pane, or an empty string for all panes. */
type ItemHandler = (items: ListedItem[], target: string) => Promise<void>;

interface ItemPickerDialogProps {
  /** The panes, as `[value, label]` pairs. */
  targets: (readonly [string, string])[];
  initialTarget: string;
  onAttach: ItemHandler;
  onCompare?: ItemHandler;
  onClose?: () => void;
}

/** Lets the user search the library, and choose items and the pane to attach them to. */
export function ItemPickerDialog(props: ItemPickerDialogProps) {
  const { targets, initialTarget, onAttach, onCompare, onClose = closeDialog } = props;
  const [searchText, setSearchText] = useState("");
  const [target, setTarget] = useState(initialTarget);
  const [selectedItems, setSelectedItems] = useState<ListedItem[]>([]);
  const [submitState, setSubmitState] = useState<{ isSubmitting?: boolean; error?: string }>({});
  const searchQuery = useDebouncedQuery(searchText);
  const { data: list, error } = useSearch(
    useCallback(() => listItems({ q: searchQuery, limit: 50 }), [searchQuery]),
  );

  const isSelected = (item: ListedItem) => selectedItems.some(({ id }) => id === item.id);
  const toggleItem = (item: ListedItem) =>
    setSelectedItems(
      isSelected(item)
        ? selectedItems.filter(({ id }) => id !== item.id)
        : [...selectedItems, item],
    );
  // Selected items remain visible when they do not match the current search.
  const matchingItems = list?.items ?? [];
  const visibleItems = [
    ...matchingItems,
    ...selectedItems.filter((item) => !matchingItems.some(({ id }) => id === item.id)),
  ];
  const getActionButtonProps = (action: ItemHandler) => ({
    disabled: selectedItems.length === 0 || submitState.isSubmitting,
    onClick() {
      setSubmitState({ isSubmitting: true });
      action(selectedItems, target).then(onClose, (actionError) =>
        setSubmitState({ error: getErrorMessage(actionError) }),
      );
    },
  });

  return (
    <Dialog title="Attach context" size="medium" hideHeader onClose={onClose}>
      <SearchBox onQueryChange={setSearchText} />
      <ul className="found-list scrolling attach-list" aria-label="Items">
        {visibleItems.map((item) => (
          <li key={item.id}>
            <label className="grow cluster">
              <input type="checkbox" checked={isSelected(item)} onChange={() => toggleItem(item)} />
              <ItemSummary item={item} />
            </label>
          </li>
        ))}
      </ul>
      {visibleItems.length === 0 && (
        <div className="search-note">
          {!list && <LoadingState error={error} />}
          {list && (searchQuery ? "Nothing matches. " : "Your library is empty. ")}
          {list && (
            <span onClickCapture={onClose}>
              <Link href="/library">Write or import items</Link>
            </span>
          )}
        </div>
      )}
      <div className="search-foot">
        {list?.notice && <Notice>{list.notice}</Notice>}
        {submitState.error && <Notice tone="danger">{submitState.error}</Notice>}
        <div className="attach-bar">
          <select
            className="input"
            aria-label="Attach to"
            value={target}
            onChange={(event) => setTarget(event.target.value)}
          >
            <option value="">All panes</option>
            {targets.map(([value, label]) => (
              <option key={value} value={value}>
                {label}
              </option>
            ))}
          </select>
          {onCompare && (
            <Button
              icon={Columns2}
              title={`Adds a twin of ${target ? "this pane" : "the master"}, and attaches to the twin`}
              {...getActionButtonProps(onCompare)}
            >
              Compare with and without
            </Button>
          )}
          <Button variant="primary" {...getActionButtonProps(onAttach)}>
            {selectedItems.length > 1
              ? `Attach ${formatPlural(selectedItems.length, "item")}`
              : "Attach"}
          </Button>
        </div>
      </div>
    </Dialog>
  );
}
