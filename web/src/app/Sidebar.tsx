import {
  Command,
  Ellipsis,
  FlaskConical,
  Library,
  Search,
  Settings,
  SquarePen,
  Trophy,
} from "lucide-react";
import { searchHistoryAction } from "../library/actions";
import { SessionList } from "../sessions/SessionList";
import { formatShortcut } from "../ui/action";
import { Button } from "../ui/Button";
import logo from "../ui/logo.svg";
import { Menu } from "../ui/Menu";
import { getMoreMenuGroups, openPalette } from "./commands";
import { closeDrawer, useLayoutStore } from "./layout";
import { Link } from "./router";

export function Sidebar() {
  const isMobile = useLayoutStore((layout) => layout.isMobile);
  return (
    <>
      <nav className="sidebar" aria-label="Sidebar">
        <div className="brand">
          <img src={logo} alt="" width={16} height={16} /> Abreast
        </div>
        <Link href="/" className="nav-item">
          <SquarePen /> New session
        </Link>
        <button type="button" className="nav-item" onClick={searchHistoryAction.run}>
          <Search /> Search history
        </button>
        <Link href="/library" className="nav-item">
          <Library /> Library
        </Link>
        <Link href="/experiments" className="nav-item">
          <FlaskConical /> Experiments
        </Link>
        <Link href="/ranking" className="nav-item">
          <Trophy /> Ranking
        </Link>
        <button type="button" className="nav-item" onClick={openPalette}>
          <Command /> <span className="grow">Commands</span>{" "}
          <kbd aria-hidden>{formatShortcut("mod+k")}</kbd>
        </button>
        <SessionList />
        <Link href="/settings" className="nav-item">
          <Settings /> Settings
        </Link>
        <Menu
          align="start"
          groups={getMoreMenuGroups}
          trigger={
            <Button variant="ghost" className="nav-item" icon={Ellipsis}>
              More
            </Button>
          }
        />
      </nav>
      {isMobile && (
        <button
          type="button"
          className="backdrop"
          aria-label="Close the sidebar"
          onClick={closeDrawer}
        />
      )}
    </>
  );
}
