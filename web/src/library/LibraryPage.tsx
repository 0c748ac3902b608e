import { Lightbulb, Plus, Trash2, Upload } from "lucide-react";
import { lazy, useCallback, useEffect, useState } from "react";
import { bootData } from "../api/boot";
import { api, unwrapResponse, withPathParams } from "../api/client";
import type { Schemas } from "../api/types";
import { useAsyncData } from "../api/useAsyncData";
import { TopBar } from "../app/TopBar";
import { Button, IconButton } from "../ui/Button";
import { openConfirmDialog, openDialog } from "../ui/dialogs";
import { formatCount, formatPlural } from "../ui/format";
import { EmptyState, LoadingState, Notice } from "../ui/Notice";
import { runWithErrorToast } from "../ui/toast";
import { ItemSummary, SearchBox } from "./components";
import { getItem, isShared, type ListedItem, listItems } from "./items";
import { useDebouncedQuery, useSearch } from "./useSearch";

const ImportDialog = lazy(() => import("./ImportDialog"));
const ItemEditor = lazy(() => import("./ItemEditor"));
const QueryItemsDialog = lazy(() => import("./QueryItemsDialog"));

const loadLabels = () => unwrapResponse(api.GET("/api/library/labels"));
const loadEmbedderStatus = () => unwrapResponse(api.GET("/api/library/embedder"));

export default function LibraryPage() {
  const [searchText, setSearchText] = useState("");
  const [category, setCategory] = useState("");
  const [tag, setTag] = useState("");
  const [pageCount, setPageCount] = useState(1);
  const searchQuery = useDebouncedQuery(searchText);
  const searchItems = useCallback(async () => {
    const query = {
      q: searchQuery,
      category: category || undefined,
      tag: tag ? [tag] : [],
      limit: 50,
    };
    let list = await listItems(query);
    for (let page = 1; page < pageCount && list.before !== null; page++) {
      const nextPage = await listItems({ ...query, before: list.before });
      list = { ...nextPage, items: [...list.items, ...nextPage.items] };
    }
    return list;
  }, [searchQuery, category, tag, pageCount]);
  const { data: list, error, reload } = useSearch(searchItems);
  const labels = useAsyncData(loadLabels);
  const embedderStatus = useAsyncData(loadEmbedderStatus);
  const reloadAll = () => Promise.all([reload(), labels.reload(), embedderStatus.reload()]);

  return (
    <>
      <TopBar title="Library">
        {bootData.is_admin && (
          <Button
            variant="ghost"
            icon={Lightbulb}
            aria-label="Suggested prompts"
            onClick={() => openDialog(<QueryItemsDialog />)}
          >
            <span className="wide-only">Suggested prompts</span>
          </Button>
        )}
        <Button
          variant="ghost"
          icon={Upload}
          onClick={() => openDialog(<ImportDialog onImported={reloadAll} />)}
        >
          Import
        </Button>
        <Button
          icon={Plus}
          onClick={() => openDialog(<ItemEditor item={{}} onSaved={reloadAll} />)}
        >
          New item
        </Button>
      </TopBar>
      <div className="page stack library">
        <div className="library-search">
          <SearchBox onQueryChange={setSearchText} />
          <LabelFilter
            label="Category"
            labels={labels.data?.categories}
            value={category}
            onChange={setCategory}
          />
          <LabelFilter label="Tag" labels={labels.data?.tags} value={tag} onChange={setTag} />
        </div>
        {list?.notice ? (
          <Notice>{list.notice}</Notice>
        ) : (
          embedderStatus.data && (
            <EmbeddingStatus status={embedderStatus.data} reload={embedderStatus.reload} />
          )
        )}
        {!list && <LoadingState error={error} />}
        {list?.items.length === 0 &&
          (searchQuery || category || tag ? (
            <EmptyState title="Nothing matches" text="Try other words, or clear a filter." />
          ) : (
            <EmptyState
              title="Keep context to use again"
              text="Write an item or import files. Then attach items to a pane's system prompt, or compare a model with and without them."
            />
          ))}
        <ul className="found-list" aria-label="Items">
          {list?.items.map((item) => (
            <ItemRow key={item.id} item={item} onChange={reloadAll} />
          ))}
        </ul>
        {list?.before != null && (
          <Button onClick={() => setPageCount(pageCount + 1)}>Show more</Button>
        )}
      </div>
    </>
  );
}

interface LabelFilterProps {
  label: string;
  labels?: Schemas["LabelCount"][];
  value: string;
  onChange: (value: string) => void;
}

function LabelFilter({ label, labels = [], value, onChange }: LabelFilterProps) {
  // Keep the selected label as an option even if no item has it any longer.
  const isListed = !value || labels.some(({ name }) => name === value);
  const options = isListed ? labels : [...labels, { name: value, items: 0 }];
  return (
    options.length > 0 && (
      <select
        className="input"
        aria-label={label}
        value={value}
        onChange={(event) => onChange(event.target.value)}
      >
        <option value="">Any {label.toLowerCase()}</option>
        {options.map(({ name, items }) => (
          <option key={name} value={name}>
            {name} ({formatCount(items)})
          </option>
        ))}
      </select>
    )
  );
}

function EmbeddingStatus({
  status,
  reload,
}: {
  status: Schemas["EmbedderStatus"];
  reload: () => void;
}) {
  const { model, waiting_items, downloaded, error } = status;
  const hasPendingItems = model !== null && waiting_items > 0;
  useEffect(() => {
    if (!hasPendingItems) return;
    const timer = setInterval(reload, 1000);
    return () => clearInterval(timer);
  }, [hasPendingItems, reload]);
  const downloadMessage = `The embedding model is downloading (${formatCount((downloaded ?? 0) * 100)}%).`;
  return (
    hasPendingItems && (
      <Notice tone={error ? "warning" : "busy"}>
        For now, {formatPlural(waiting_items, "item")} can be found by words only.{" "}
        {downloaded === null ? error : downloadMessage}
      </Notice>
    )
  );
}

function ItemRow({ item, onChange }: { item: ListedItem; onChange: () => unknown }) {
  const openEditor = async () =>
    openDialog(<ItemEditor item={await getItem(item.id)} onSaved={onChange} />);
  const confirmDeleteItem = () =>
    openConfirmDialog({
      title: "Delete item",
      text: `“${item.title}” will be deleted. Panes that it was attached to keep their copy.`,
      submitLabel: "Delete",
      danger: true,
      onSubmit: () =>
        unwrapResponse(
          api.DELETE("/api/context-items/{item_id}", withPathParams({ item_id: item.id })),
        ).then(onChange),
    });
  return (
    <li>
      <button type="button" className="grow cluster" onClick={() => runWithErrorToast(openEditor)}>
        <ItemSummary item={item} />
      </button>
      {(bootData.is_admin || !isShared(item)) && (
        <IconButton icon={Trash2} label={`Delete ${item.title}`} onClick={confirmDeleteItem} />
      )}
    </li>
  );
}
