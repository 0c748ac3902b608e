import "./models.css";
import type { ModelInfo } from "../api/types";
import { formatBytes, formatCompact, formatDollars } from "../ui/format";
import { LoadingState, Notice } from "../ui/Notice";
import { matchesQuery, SearchList } from "../ui/SearchList";
import { getProviderName, useModels } from "./catalogue";

interface ModelOption {
  name: string;
  /** Undefined if the user typed a name that is not in the model list. */
  info?: ModelInfo;
}

interface ModelSearchProps {
  onSelect: (name: string) => void;
  autoFocus?: boolean;
}

export function ModelSearch({ onSelect, autoFocus }: ModelSearchProps) {
  const { list, error } = useModels();
  function filterModels(query: string): ModelOption[] {
    const matchingModels = (list?.items ?? [])
      .filter(({ name, label }) => matchesQuery(query, `${name} ${label ?? ""}`))
      .map((info) => ({ name: info.name, info }));
    const exactMatches = matchingModels.filter(({ name }) => name === query);
    const partialMatches = matchingModels.filter(({ name }) => name !== query);
    const hasProviderPrefix = list?.providers.some(
      ({ name }) => query.startsWith(`${name}:`) && query !== `${name}:`,
    );
    return exactMatches.length > 0 || !hasProviderPrefix
      ? [...exactMatches, ...partialMatches]
      : [...partialMatches, { name: query }];
  }
  const providers = list?.providers.map(({ name }) => name).join(", ");
  return (
    <>
      <SearchList
        label="Search models, or type provider:model"
        getItems={filterModels}
        autoFocus={autoFocus}
        getKey={({ name }) => name}
        onSelect={({ name }) => onSelect(name)}
        emptyState={
          list ? (
            `No listed model matches. Type its whole name as provider:model. Connected: ${providers || "none"}.`
          ) : (
            <LoadingState error={error} />
          )
        }
      >
        {(option) => <ModelOptionRow {...option} />}
      </SearchList>
      <div className="search-foot">
        {list?.refreshing && <Notice tone="busy">More models are on their way.</Notice>}
        {list?.providers.map(
          ({ name, error }) =>
            error && (
              <Notice key={name} tone="warning">
                {name}: {error}
              </Notice>
            ),
        )}
        <p>Window in tokens. Price for a million tokens, in and out.</p>
      </div>
    </>
  );
}

function formatPrice({ input_price, output_price }: ModelInfo) {
  if (input_price === null || output_price === null) return "–";
  return input_price + output_price === 0
    ? "Free"
    : `${formatDollars(input_price)} / ${formatDollars(output_price)}`;
}

function ModelOptionRow({ name, info }: ModelOption) {
  const provider = getProviderName(name);
  return (
    <>
      <span className="grow truncate" title={name}>
        <span className="quiet">{provider}:</span>
        {name.slice(provider.length + 1)}{" "}
        {info?.label && <span className="chip">{info.label}</span>}
      </span>
      {info ? (
        <>
          {!!info.download_bytes && (
            <span className="chip wide-only">{formatBytes(info.download_bytes)} download</span>
          )}
          <span className="model-window">
            {info.context_window ? formatCompact(info.context_window) : "–"}
          </span>
          <span className="model-price">{formatPrice(info)}</span>
        </>
      ) : (
        <span className="chip">Use as typed</span>
      )}
    </>
  );
}
