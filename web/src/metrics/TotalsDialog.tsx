import { useCallback } from "react";
import { api, unwrapResponse, withPathParams } from "../api/client";
import type { Chat, Schemas } from "../api/types";
import { useAsyncData } from "../api/useAsyncData";
import { getSetupDifferences } from "../panes/differences";
import { getHueStyle, getPaneName, PaneBadge } from "../panes/identity";
import { useSessionStore } from "../sessions/store";
import { Dialog } from "../ui/Dialog";
import { formatCount, formatDollars, formatDuration, formatPlural, formatRate } from "../ui/format";
import { LoadingState, Notice } from "../ui/Notice";

type ChatTotals = Schemas["ChatTotals"];

const COLUMNS = [
  { label: "First token", key: "median_ttft_ms", format: formatDuration, usesTokenCounts: false },
  {
    label: "Tokens a second",
    key: "median_tokens_per_second",
    format: formatRate,
    usesTokenCounts: true,
  },
  { label: "Tokens in", key: "input_tokens", format: formatCount, usesTokenCounts: true },
  { label: "Tokens out", key: "output_tokens", format: formatCount, usesTokenCounts: true },
  { label: "Cost", key: "cost_usd", format: formatDollars, usesTokenCounts: true },
] as const;

export default function TotalsDialog() {
  const { id, rows } = useSessionStore();
  // biome-ignore lint/correctness/useExhaustiveDependencies: Reload the totals when `rows` changes.
  const loadTotals = useCallback(
    () =>
      unwrapResponse(
        api.GET("/api/sessions/{session_id}/totals", withPathParams({ session_id: id ?? "" })),
      ),
    [id, rows],
  );
  const { data, error } = useAsyncData(loadTotals);
  return (
    <Dialog title="Totals for each pane" size="large">
      {data ? <TotalsTable totals={data.items} /> : <LoadingState error={error} />}
    </Dialog>
  );
}

function TotalsTable({ totals }: { totals: ChatTotals[] }) {
  const chats = useSessionStore(({ session }) => session?.chats);
  if (totals.every(({ answers }) => answers === 0))
    return <p className="quiet">Send a prompt, and the panes’ figures are compared here.</p>;
  const unpricedCount = totals.reduce((sum, item) => sum + item.unpriced_answers, 0);
  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: Keyboard scrolling requires focus. */}
      <div className="totals" tabIndex={0}>
        <table className="table numerals">
          <thead>
            <tr>
              <th>
                <span className="wide-only">Pane</span>
              </th>
              <th>Answers</th>
              {COLUMNS.map(({ label }) => (
                <th key={label}>{label}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {chats?.map((chat) => {
              const chatTotals = totals.find(({ chat_id }) => chat_id === chat.id);
              return (
                chatTotals && (
                  <tr key={chat.id} className="coloured" style={getHueStyle(chat)}>
                    <th scope="row">
                      <span className="cluster">
                        <PaneBadge chat={chat} />{" "}
                        <span className="truncate wide-only">{getPaneName(chat)}</span>
                      </span>
                      <SetupDifferences chat={chat} chats={chats} />
                    </th>
                    <td>{formatCount(chatTotals.answers)}</td>
                    {COLUMNS.map((column) => (
                      <BarCell
                        key={column.key}
                        column={column}
                        chatTotals={chatTotals}
                        allTotals={totals}
                      />
                    ))}
                  </tr>
                )
              );
            })}
          </tbody>
        </table>
      </div>
      <div>
        <Notice>
          Time and speed are medians, and the rest are sums, over the answers now shown in each
          pane, whichever model wrote them.
        </Notice>
        {totals.some((item) => item.estimated) && (
          <Notice>~ includes estimates, where the provider sent no counts.</Notice>
        )}
        {unpricedCount > 0 && (
          <Notice>Cost leaves out {formatPlural(unpricedCount, "answer")} of unknown price.</Notice>
        )}
      </div>
    </>
  );
}

/** Lists the settings that distinguish `chat`, because the panes of a sweep share one name. */
function SetupDifferences({ chat, chats }: { chat: Chat; chats: Chat[] }) {
  const setupDifferences = getSetupDifferences(chat, chats);
  return (
    <div
      className="totals-differences truncate quiet wide-only"
      title={setupDifferences.map(({ fullText }) => fullText).join("\n")}
    >
      {setupDifferences.map(({ name, value }) => `${name} ${value}`).join(", ")}
    </div>
  );
}

function BarCell({
  column,
  chatTotals,
  allTotals,
}: {
  column: (typeof COLUMNS)[number];
  chatTotals: ChatTotals;
  allTotals: ChatTotals[];
}) {
  const value = chatTotals[column.key];
  if (value === null) return <td className="quiet">unknown</td>;
  const maxValue = Math.max(...allTotals.map((item) => item[column.key] ?? 0));
  const isPartial = column.key === "cost_usd" && chatTotals.unpriced_answers > 0;
  return (
    <td>
      {isPartial && "≥ "}
      {chatTotals.estimated && column.usesTokenCounts && "~"}
      {column.format(value)}
      <div className="bar">
        <div style={{ width: `${maxValue && (100 * value) / maxValue}%` }} />
      </div>
    </td>
  );
}
