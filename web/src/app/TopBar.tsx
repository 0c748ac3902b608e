import { PanelLeft } from "lucide-react";
import { type ReactNode, useEffect } from "react";
import { IconButton } from "../ui/Button";
import { toggleSidebar, useLayoutStore } from "./layout";

/** Renders the header of a page, and sets `document.title` from `title`. */
export function TopBar({ title, children }: { title: string; children?: ReactNode }) {
  const isSidebarOpen = useLayoutStore((layout) => layout.isSidebarOpen);
  useEffect(() => {
    document.title = `${title} · Abreast`;
  }, [title]);
  return (
    <header className="top-bar">
      <IconButton
        icon={PanelLeft}
        label="Sidebar"
        aria-expanded={isSidebarOpen}
        onClick={toggleSidebar}
      />
      <h1 className="grow truncate">
        <bdi>{title}</bdi>
      </h1>
      {children}
    </header>
  );
}
