import { GitFork, Pencil, RefreshCw, Scale } from "lucide-react";
import { useRef, useState } from "react";
import { flushSync } from "react-dom";
import { generateId } from "../api/client";
import type { Chat, Prompt } from "../api/types";
import { AttachmentChip } from "../composer/AttachmentChip";
import { isSendKey } from "../composer/draft";
import { getOpinionActions } from "../judge/actions";
import { PaneBadge } from "../panes/identity";
import { forkSession } from "../sessions/actions";
import { useSessionStore } from "../sessions/store";
import { regenerateAnswers, selectPrompt, sendPrompt } from "../sessions/turns";
import { Button, IconButton } from "../ui/Button";
import { CopyButton } from "../ui/CopyButton";
import { Menu } from "../ui/Menu";
import { runWithErrorToast } from "../ui/toast";
import { VersionSwitcher } from "./VersionSwitcher";

/** Matches the first six lines, which are shown while a prompt is collapsed. */
const PREVIEW_PATTERN = /^(?:.*\n?){0,6}/;
const MAX_PREVIEW_LENGTH = 700;

interface PromptViewProps {
  prompt: Prompt;
  /** The chats that have an answer to `prompt`. */
  recipients: Chat[];
}

export function PromptView({ prompt, recipients }: PromptViewProps) {
  const [isEditing, setIsEditing] = useState(false);
  const [isExpanded, setIsExpanded] = useState(false);
  const editButtonRef = useRef<HTMLButtonElement>(null);
  function closeEditor() {
    flushSync(() => setIsEditing(false));
    editButtonRef.current?.focus();
  }
  const preview =
    PREVIEW_PATTERN.exec(prompt.content.slice(0, MAX_PREVIEW_LENGTH))?.[0].trimEnd() ?? "";
  const isTruncated = preview.length < prompt.content.trimEnd().length;
  return (
    <div className="prompt-band">
      <div className="across prompt">
        {isEditing ? (
          <PromptEditor prompt={prompt} recipients={recipients} onClose={closeEditor} />
        ) : (
          <>
            <div className="prompt-body">
              <p className="plain" dir="auto">
                {isTruncated && !isExpanded ? `${preview}…` : prompt.content}
              </p>
              {isTruncated && (
                <button
                  type="button"
                  className="quiet small"
                  aria-expanded={isExpanded}
                  onClick={() => setIsExpanded(!isExpanded)}
                >
                  {isExpanded ? "Show less" : "Show all"}
                </button>
              )}
              {prompt.attachments.length > 0 && (
                <div className="attachments">
                  {prompt.attachments.map((file) => (
                    <AttachmentChip key={file.id} file={file} />
                  ))}
                </div>
              )}
            </div>
            <div className="prompt-tools compact">
              <span className="tools">
                {recipients.length > 1 && (
                  <Menu
                    groups={() => [getOpinionActions(prompt.id)]}
                    trigger={<IconButton icon={Scale} label="Judge, compare or merge" />}
                  />
                )}
                <CopyButton text={prompt.content} label="Copy prompt" />
                <IconButton
                  ref={editButtonRef}
                  icon={Pencil}
                  label="Edit prompt"
                  onClick={() => setIsEditing(true)}
                />
                <IconButton
                  icon={RefreshCw}
                  label="Regenerate all answers"
                  onClick={() => runWithErrorToast(() => regenerateAnswers(prompt.id))}
                />
                <IconButton
                  icon={GitFork}
                  label="Fork from here"
                  onClick={() => runWithErrorToast(() => forkSession(prompt))}
                />
              </span>
              {!prompt.to_all && recipients.length > 0 && (
                <span className="cluster quiet">
                  Only to{" "}
                  {recipients.map((chat) => (
                    <PaneBadge key={chat.id} chat={chat} />
                  ))}
                </span>
              )}
              <VersionSwitcher item={prompt} noun="prompt" onSelect={selectPrompt} />
            </div>
          </>
        )}
      </div>
    </div>
  );
}

const focusAtEnd = (field: HTMLTextAreaElement | null) => {
  field?.focus();
  field?.setSelectionRange(field.value.length, field.value.length);
};

function PromptEditor({ prompt, recipients, onClose }: PromptViewProps & { onClose: () => void }) {
  const [draft, setDraft] = useState(() => ({ id: generateId(), content: prompt.content }));
  const submitEdit = () =>
    runWithErrorToast(async () => {
      await sendPrompt(useSessionStore.getState().id ?? "", {
        ...draft,
        replaces: prompt.id,
        attachment_ids: prompt.attachments.map(({ id }) => id),
        chat_ids: prompt.to_all || recipients.length === 0 ? null : recipients.map(({ id }) => id),
      });
      onClose();
    });
  return (
    <div className="grow stack">
      <textarea
        ref={focusAtEnd}
        className="input"
        dir="auto"
        aria-label="Edited prompt"
        value={draft.content}
        onChange={(event) => setDraft({ id: generateId(), content: event.target.value })}
        onKeyDown={(event) => {
          if (event.key === "Escape" && !event.nativeEvent.isComposing) onClose();
          if (!isSendKey(event)) return;
          event.preventDefault();
          submitEdit();
        }}
      />
      <div className="cluster">
        <p className="grow quiet small">
          The present prompt, and all that follows it, stay as an earlier version.
        </p>
        <Button onClick={onClose}>Cancel</Button>
        <Button variant="primary" onClick={submitEdit}>
          Send edit
        </Button>
      </div>
    </div>
  );
}
