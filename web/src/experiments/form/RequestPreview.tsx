import { ChevronLeft, ChevronRight } from "lucide-react";
import type { Schemas } from "../../api/types";
import { IconButton } from "../../ui/Button";
import { formatCount } from "../../ui/format";
import { Conversation } from "../Conversation";
import { type Column, getColumnHueStyle, getColumnName } from "../columns";

interface RequestPreviewProps {
  preview: Schemas["CasePreview"];
  columns: Column[];
  caseIndex: number;
  caseCount: number;
  /** Whether a request differs from the text of a prompt cell, so that it is shown at once. */
  isRendered: boolean;
  onSelectCase: (caseIndex: number) => void;
}

/** Shows the request of one case for each column. Columns with equal requests share one. */
export function RequestPreview({
  preview,
  columns,
  caseIndex,
  caseCount,
  isRendered,
  onSelectCase,
}: RequestPreviewProps) {
  const groups = Map.groupBy(columns.entries(), ([position]) =>
    JSON.stringify(preview.columns[position]),
  );
  return (
    <details className="request-preview" open={isRendered}>
      <summary>
        <ChevronRight /> Preview the request
      </summary>
      <section
        className="stack"
        aria-label="Request preview"
        aria-busy={caseIndex !== preview.case}
      >
        <div className="cluster compact">
          <span className="grow quiet small numerals">
            Case {formatCount(caseIndex + 1)} of {formatCount(caseCount)}
          </span>
          <IconButton
            icon={ChevronLeft}
            label="Previous case"
            disabled={caseIndex === 0}
            onClick={() => onSelectCase(caseIndex - 1)}
          />
          <IconButton
            icon={ChevronRight}
            label="Next case"
            disabled={caseIndex + 1 >= caseCount}
            onClick={() => onSelectCase(caseIndex + 1)}
          />
        </div>
        {[...groups.values()].map((entries) => {
          const firstPosition = entries[0]?.[0] ?? 0;
          const request = preview.columns[firstPosition];
          return (
            request && (
              <div key={firstPosition} className="stack">
                {groups.size > 1 && (
                  <h3 className="cluster">
                    {entries.map(([position, column]) => (
                      <span
                        key={position}
                        className="cluster coloured"
                        style={getColumnHueStyle(position)}
                      >
                        <span className="pane-badge">{position + 1}</span>
                        <bdi className="truncate">{getColumnName(column, columns)}</bdi>
                      </span>
                    ))}
                  </h3>
                )}
                <Conversation
                  messages={request.messages}
                  tools={request.tools}
                  laterTurns={request.later_turns}
                />
              </div>
            )
          );
        })}
      </section>
    </details>
  );
}
