import "./transcript.css";
import { ArrowDown } from "lucide-react";
import { type CSSProperties, useDeferredValue, useEffect, useRef } from "react";
import type { Chat, Session } from "../api/types";
import { getContextActions } from "../library/actions";
import { getPaneActions } from "../panes/actions";
import { PaneHeader } from "../panes/PaneHeader";
import { PaneTabs } from "../panes/PaneTabs";
import { useViewStore, useVisibleChats } from "../panes/view";
import { loadOlderRows, useBusyChatIds, useSessionStore } from "../sessions/store";
import { Button, IconButton } from "../ui/Button";
import { EmptyState } from "../ui/Notice";
import { runWithErrorToast } from "../ui/toast";
import { useVoteTargetStore } from "../votes/voteCommands";
import { RowView } from "./RowView";
import { useAutoScroll } from "./useAutoScroll";

/** The minimum width of a pane whose relative width is 1. Overflowing panes scroll horizontally. */
const MIN_PANE_WIDTH_PX = 290;
/**
 * The first render includes only this many of the newest rows. The remaining rows follow in a
 * deferred render, which does not block the page.
 */
const INITIAL_ROW_COUNT = 3;

function useColumnStyle(chats: Chat[]): CSSProperties {
  const dragWidths = useViewStore((view) => view.widths);
  const widths = chats.map((chat) => dragWidths[chat.id] ?? chat.width);
  if (chats.length === 1) return {};
  return {
    "--columns": widths.map((width) => `minmax(0, ${width * 10}fr)`).join(" "),
    minWidth: widths.reduce((sum, width) => sum + width) * MIN_PANE_WIDTH_PX,
  } as CSSProperties;
}

export function Transcript({ session }: { session: Session }) {
  const allRows = useSessionStore((state) => state.rows);
  const hasOlderRows = useSessionStore((state) => state.before !== null);
  const isFullRender = useDeferredValue(true, false);
  const rows = isFullRender ? allRows : allRows.slice(-INITIAL_ROW_COUNT);
  const chats = useVisibleChats(session);
  const { scrollRef, contentRef, isScrolledUp, scrollToBottom } = useAutoScroll(
    rows[0]?.prompt.id,
    rows.at(-1)?.prompt.id,
  );
  const maximizedChat = chats.length < session.chats.length ? chats[0] : undefined;
  const master = session.chats[session.master_chat_index];
  const isBallotActive = useVoteTargetStore(
    ({ promptId }) => !!promptId && promptId === session.sealed_prompt_id,
  );
  return (
    <>
      {maximizedChat && <PaneTabs chats={session.chats} activeChat={maximizedChat} />}
      <div className={isBallotActive ? "transcript-frame veiled" : "transcript-frame"}>
        {/* biome-ignore lint/a11y/noNoninteractiveTabindex: Keyboard scrolling requires focus. */}
        <section ref={scrollRef} className="transcript" aria-label="Answers" tabIndex={0}>
          <div
            ref={contentRef}
            className={chats.length === 1 ? "transcript-content single" : "transcript-content"}
            style={useColumnStyle(chats)}
          >
            <PaneHeaders session={session} chats={chats} />
            {isFullRender && hasOlderRows && <OlderRowsLoader key={rows[0]?.prompt.id} />}
            {rows.map((row) => (
              <RowView
                key={row.prompt.id}
                row={row}
                chats={chats}
                allChats={session.chats}
                master={master}
                isSealed={row.prompt.id === session.sealed_prompt_id}
              />
            ))}
            {rows.length === 0 && (
              <div className="across blank">
                <EmptyState
                  title="Ask something"
                  text="Your prompt goes to every pane, and the answers line up beneath it. Each pane keeps its own system prompt, settings and history."
                />
              </div>
            )}
          </div>
        </section>
        {isScrolledUp && (
          <IconButton
            variant="plain"
            className="to-end"
            icon={ArrowDown}
            label="Go to the end"
            onClick={scrollToBottom}
          />
        )}
      </div>
    </>
  );
}

function PaneHeaders({ session, chats }: { session: Session; chats: Chat[] }) {
  const busyChatIds = useBusyChatIds();
  return (
    <div className="columns pane-headers">
      {chats.map((chat, index) => (
        <PaneHeader
          key={chat.id}
          session={session}
          chat={chat}
          nextChat={chats[index + 1]}
          isBusy={busyChatIds.includes(chat.id)}
          getMenuGroups={() => getPaneActions(session, chat, getContextActions(chat))}
        />
      ))}
    </div>
  );
}

function OlderRowsLoader() {
  const sentinelRef = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (!sentinelRef.current) return;
    const observer = new IntersectionObserver(
      (entries) => entries.at(-1)?.isIntersecting && runWithErrorToast(loadOlderRows),
      {
        root: sentinelRef.current.closest(".transcript"),
        rootMargin: "400px",
      },
    );
    observer.observe(sentinelRef.current);
    return () => observer.disconnect();
  }, []);
  return (
    <div ref={sentinelRef} className="across older">
      <Button variant="ghost" onClick={() => runWithErrorToast(loadOlderRows)}>
        Show earlier prompts
      </Button>
    </div>
  );
}
