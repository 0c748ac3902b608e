import "./sessions.css";
import { Ellipsis } from "lucide-react";
import { memo } from "react";
import type { SessionSummary } from "../api/types";
import { Link } from "../app/router";
import { IconButton } from "../ui/Button";
import { Menu } from "../ui/Menu";
import { runWithErrorToast } from "../ui/toast";
import { getSessionActions } from "./actions";
import { loadMoreSessions, useSessionListStore } from "./list";

export function SessionList() {
  const { items, before } = useSessionListStore();
  return (
    <div className="session-list">
      <SessionGroup name="Pinned" sessions={items.filter((session) => session.pinned)} />
      <SessionGroup name="Sessions" sessions={items.filter((session) => !session.pinned)} />
      {items.length === 0 && (
        <p className="session-group quiet small">Your sessions will be listed here.</p>
      )}
      {before !== null && (
        <button
          type="button"
          className="nav-item"
          onClick={() => runWithErrorToast(loadMoreSessions)}
        >
          Show older sessions
        </button>
      )}
    </div>
  );
}

function SessionGroup({ name, sessions }: { name: string; sessions: SessionSummary[] }) {
  if (sessions.length === 0) return null;
  return (
    <>
      <h2 className="session-group quiet small">{name}</h2>
      <ul aria-label={name}>
        {sessions.map((session) => (
          <SessionItem key={session.id} session={session} />
        ))}
      </ul>
    </>
  );
}

const SessionItem = memo(({ session }: { session: SessionSummary }) => (
  <li className="session-item compact">
    <Link href={`/s/${session.id}`} className="nav-item" title={session.title}>
      <span className="truncate" dir="auto">
        {session.title}
      </span>
    </Link>
    <Menu
      align="start"
      groups={() => getSessionActions(session)}
      trigger={<IconButton icon={Ellipsis} label={`Actions for ${session.title}`} />}
    />
  </li>
));
