import { Tabs } from "@base-ui/react/tabs";
import { LoaderCircle, Minimize2 } from "lucide-react";
import type { Chat } from "../api/types";
import { useBusyChatIds } from "../sessions/store";
import { Button } from "../ui/Button";
import { getHueStyle, getPaneName, PaneBadge } from "./identity";
import { useViewStore } from "./view";

/**
 * Renders tabs to switch panes when only one is visible: on mobile, or when a pane is maximized.
 */
export function PaneTabs({ chats, activeChat }: { chats: Chat[]; activeChat: Chat }) {
  const busyChatIds = useBusyChatIds();
  return (
    <Tabs.Root
      className="pane-tabs"
      value={activeChat.id}
      onValueChange={(maximizedChatId) => useViewStore.setState({ maximizedChatId })}
    >
      <Tabs.List aria-label="Panes" activateOnFocus>
        {chats.map((chat) => (
          <Tabs.Tab key={chat.id} value={chat.id} className="coloured" style={getHueStyle(chat)}>
            <PaneBadge chat={chat} /> <span className="truncate">{getPaneName(chat)}</span>
            {busyChatIds.includes(chat.id) && <LoaderCircle className="spin" />}
          </Tabs.Tab>
        ))}
      </Tabs.List>
      <Button
        variant="ghost"
        className="wide-only"
        icon={Minimize2}
        onClick={() => useViewStore.setState({ maximizedChatId: null })}
      >
        Show all panes
      </Button>
    </Tabs.Root>
  );
}
