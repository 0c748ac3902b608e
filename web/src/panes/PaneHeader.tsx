import "./panes.css";
import { Crown, Ellipsis, SlidersHorizontal, Square, VolumeOff } from "lucide-react";
import type { DragEvent } from "react";
import type { Chat, Session } from "../api/types";
import { getProviderName, getShortModelName } from "../models/catalogue";
import { stopAnswers } from "../sessions/turns";
import type { Action } from "../ui/action";
import { IconButton } from "../ui/Button";
import { Menu } from "../ui/Menu";
import { runWithErrorToast } from "../ui/toast";
import { movePane, openModelPicker, openSetupDialog } from "./actions";
import { getHueStyle, getPaneLabel, getPaneName, PaneBadge } from "./identity";
import { Resizer } from "./Resizer";
import { DifferenceChips } from "./SetupName";

const PANE_DRAG_TYPE = "application/x-abreast-pane";

interface PaneHeaderProps {
  session: Session;
  chat: Chat;
  /** The visible pane to the right of this one. */
  nextChat?: Chat;
  isBusy: boolean;
  getMenuGroups: () => Action[][];
}

export function PaneHeader({ session, chat, nextChat, isBusy, getMenuGroups }: PaneHeaderProps) {
  const isMaster = session.chats.length > 1 && chat.position === session.master_chat_index;
  function handleDrop(event: DragEvent) {
    const id = event.dataTransfer.getData(PANE_DRAG_TYPE);
    if (id && id !== chat.id) runWithErrorToast(() => movePane(session, id, chat.position));
  }
  return (
    <section
      className="pane-header coloured compact"
      style={getHueStyle(chat)}
      aria-label={getPaneLabel(chat)}
      data-muted={chat.muted || undefined}
      onDragOver={(event) =>
        event.dataTransfer.types.includes(PANE_DRAG_TYPE) && event.preventDefault()
      }
      onDrop={handleDrop}
    >
      {/* biome-ignore lint/a11y/noStaticElementInteractions: The menu is the keyboard alternative. */}
      <div
        className="pane-title"
        draggable
        onDragStart={(event) => event.dataTransfer.setData(PANE_DRAG_TYPE, chat.id)}
      >
        <PaneBadge chat={chat} />
        <button
          type="button"
          className="pane-name truncate"
          dir="auto"
          title={`${chat.model_name}\nChange model`}
          onClick={() => openModelPicker(chat)}
        >
          {getPaneName(chat)}
        </button>
        <span className="grow" />
        {isBusy && (
          <IconButton
            icon={Square}
            label="Stop this pane"
            onClick={() => runWithErrorToast(() => stopAnswers(session.id, [chat.id]))}
          />
        )}
        <IconButton icon={SlidersHorizontal} label="Set up" onClick={() => openSetupDialog(chat)} />
        <Menu
          groups={getMenuGroups}
          trigger={<IconButton icon={Ellipsis} label="Pane actions" />}
        />
      </div>
      <div className="pane-facts">
        <span className="truncate">
          {getProviderName(chat.model_name)}
          {chat.title && `:${getShortModelName(chat.model_name)}`}
        </span>
        {isMaster && (
          <span className="chip" title="The other panes are compared with this one">
            <Crown /> Master
          </span>
        )}
        {chat.muted && (
          <span className="chip" title="Prompts to all pass it by">
            <VolumeOff /> Muted
          </span>
        )}
        <DifferenceChips setup={chat} allSetups={session.chats} />
      </div>
      {nextChat && <Resizer left={chat} right={nextChat} />}
    </section>
  );
}
