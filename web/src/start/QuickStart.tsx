import { Bookmark, History, type LucideIcon, Trash2 } from "lucide-react";
import { type ReactNode, useCallback } from "react";
import { api, unwrapResponse, withPathParams } from "../api/client";
import type { NewChat, Schemas } from "../api/types";
import { useAsyncData } from "../api/useAsyncData";
import { getShortModelName } from "../models/catalogue";
import { toNewChat } from "../panes/actions";
import { createSession } from "../sessions/actions";
import { useSessionListStore } from "../sessions/list";
import { IconButton } from "../ui/Button";
import { runWithErrorToast, showToast } from "../ui/toast";

const loadPresets = () => unwrapResponse(api.GET("/api/presets"));

export function useLastPanes() {
  const id = useSessionListStore(
    ({ items }) => items.toSorted((a, b) => b.updated_at.localeCompare(a.updated_at))[0]?.id,
  );
  const loadLastSession = useCallback(
    async () =>
      id
        ? unwrapResponse(api.GET("/api/sessions/{session_id}", withPathParams({ session_id: id })))
        : null,
    [id],
  );
  return useAsyncData(loadLastSession).data?.chats.map(toNewChat);
}

/** Lists the most recently used panes and the saved presets. Clicking one starts a session. */
export function QuickStart() {
  const lastPanes = useLastPanes();
  const { data, reload } = useAsyncData(loadPresets);
  const presets = data?.items ?? [];
  async function deletePreset({ id, ...body }: Schemas["Preset"]) {
    await unwrapResponse(api.DELETE("/api/presets/{preset_id}", withPathParams({ preset_id: id })));
    await reload();
    showToast(`Deleted the preset ${body.name}`, {
      label: "Undo",
      run: () => unwrapResponse(api.POST("/api/presets", { body })).then(reload),
    });
  }
  if (!lastPanes && presets.length === 0) return null;
  return (
    <section className="start-section">
      <h3>Or start from</h3>
      <ul className="shortcuts">
        {lastPanes && (
          <QuickStartItem icon={History} name="The panes you used last" chats={lastPanes} />
        )}
        {presets.map((preset) => (
          <QuickStartItem key={preset.id} icon={Bookmark} name={preset.name} chats={preset.chats}>
            <IconButton
              icon={Trash2}
              label={`Delete the preset ${preset.name}`}
              onClick={() => runWithErrorToast(() => deletePreset(preset))}
            />
          </QuickStartItem>
        ))}
      </ul>
    </section>
  );
}

interface QuickStartItemProps {
  icon: LucideIcon;
  name: string;
  chats: NewChat[];
  children?: ReactNode;
}

function QuickStartItem({ icon: Icon, name, chats, children }: QuickStartItemProps) {
  return (
    <li>
      <button
        type="button"
        className="grow cluster"
        onClick={() => runWithErrorToast(() => createSession(chats))}
      >
        <Icon className="quiet" />
        <span className="truncate">{name}</span>
        <span className="grow truncate quiet small">
          {chats.map((chat) => chat.title ?? getShortModelName(chat.model_name)).join(", ")}
        </span>
      </button>
      {children}
    </li>
  );
}
