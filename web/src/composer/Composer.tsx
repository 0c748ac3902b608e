import "./composer.css";
import { ArrowUp, ChevronDown, Columns3, MessageSquare, Paperclip, Square } from "lucide-react";
import { type ClipboardEvent, type KeyboardEvent, useEffect } from "react";
import type { Attachment, Chat, Session } from "../api/types";
import { useLayoutStore } from "../app/layout";
import { getAttachContextAction } from "../library/actions";
import { useModels } from "../models/catalogue";
import { getPaneLabel, getPaneName, PaneBadge } from "../panes/identity";
import { useViewStore } from "../panes/view";
import { useBusyChatIds } from "../sessions/store";
import { stopAnswers } from "../sessions/turns";
import { Button, IconButton } from "../ui/Button";
import { openFilePicker } from "../ui/files";
import { Menu } from "../ui/Menu";
import { Notice } from "../ui/Notice";
import { runWithErrorToast } from "../ui/toast";
import { useLazyModule } from "../ui/useLazyModule";
import { AttachmentChip } from "./AttachmentChip";
import { COMPOSER_ID, focusComposer, isSendKey } from "./draft";
import { useDraft } from "./useDraft";
import { useDroppedFiles } from "./useDroppedFiles";

const loadSuggestions = () => import("../library/Suggestions");
/**
 * Pasted text with more characters than this becomes an attachment, because a much longer textarea
 * value freezes the tab.
 */
const MAX_PASTE_LENGTH = 100_000;

export function Composer({ session }: { session: Session }) {
  const { draft, updateDraft, attachFiles, sendDraft, error, isUploading } = useDraft(session.id);
  const target = useViewStore((view) => session.chats.find(({ id }) => id === view.targetChatId));
  const isBusy = useBusyChatIds().length > 0;
  const recipients = target ? [target] : session.chats.filter((chat) => !chat.muted);
  const canSend = !isUploading && (draft.content.trim() !== "" || draft.files.length > 0);
  const submitPrompt = () => canSend && sendDraft(target && [target.id]);
  const Suggestions = useLazyModule(loadSuggestions)?.default;
  const attachContextAction = getAttachContextAction(target);
  useDroppedFiles(attachFiles);

  useEffect(() => {
    // Skip autofocus on mobile, where the virtual keyboard would cover the answers.
    if (!useLayoutStore.getState().isMobile) focusComposer();
  }, []);

  function handleKeyDown(event: KeyboardEvent) {
    if (event.key === "Escape" && !event.nativeEvent.isComposing)
      document.querySelector<HTMLElement>(".transcript")?.focus();
    if (!isSendKey(event)) return;
    event.preventDefault();
    submitPrompt();
  }

  function handlePaste(event: ClipboardEvent) {
    const text = event.clipboardData.getData("text/plain");
    // Text takes precedence over files, because spreadsheets also put an image of the copied cells
    // on the clipboard.
    const files = text ? [] : [...event.clipboardData.files];
    if (text.length > MAX_PASTE_LENGTH) files.push(new File([text], "pasted.txt"));
    if (files.length === 0) return;
    event.preventDefault();
    attachFiles(files);
  }

  return (
    <section className="composer" aria-label="Composer">
      {error && <Notice tone="danger">{error}</Notice>}
      {draft.files.length > 0 && <UnsupportedFileWarnings files={draft.files} chats={recipients} />}
      {Suggestions && (
        <Suggestions
          session={session}
          target={target}
          text={draft.content}
          setText={(content) => updateDraft({ content })}
        />
      )}
      <div className="composer-box">
        {(draft.files.length > 0 || isUploading) && (
          <div className="attachments">
            {draft.files.map((file) => (
              <AttachmentChip
                key={file.id}
                file={file}
                onRemove={() =>
                  updateDraft({ files: draft.files.filter((other) => other !== file) })
                }
              />
            ))}
            {isUploading && <Notice tone="busy">Uploading</Notice>}
          </div>
        )}
        <textarea
          id={COMPOSER_ID}
          aria-label="Prompt"
          dir="auto"
          rows={1}
          value={draft.content}
          placeholder={getPlaceholder(recipients, session)}
          onChange={(event) => updateDraft({ content: event.target.value })}
          onKeyDown={handleKeyDown}
          onPaste={handlePaste}
        />
        <div className="composer-bar">
          <IconButton
            icon={Paperclip}
            label="Attach images, PDFs or text files"
            onClick={() => openFilePicker({ multiple: true }).then(attachFiles)}
          />
          <IconButton
            icon={attachContextAction.icon}
            label={attachContextAction.label}
            onClick={attachContextAction.run}
          />
          {session.chats.length > 1 && (
            <RecipientMenu
              chats={session.chats}
              target={target}
              recipientCount={recipients.length}
            />
          )}
          <span className="grow" />
          {isBusy && (
            <Button icon={Square} onClick={() => runWithErrorToast(() => stopAnswers(session.id))}>
              Stop
            </Button>
          )}
          <IconButton
            variant="primary"
            icon={ArrowUp}
            label="Send"
            disabled={!canSend}
            onClick={submitPrompt}
          />
        </div>
      </div>
    </section>
  );
}

function getPlaceholder(recipients: Chat[], { chats, blind, sealed_prompt_id }: Session) {
  const [firstRecipient, secondRecipient] = recipients;
  if (sealed_prompt_id) return "Vote first, or reveal the names";
  if (!firstRecipient) return "Every pane is muted";
  if (!secondRecipient) return `Ask ${getPaneName(firstRecipient)}`;
  return `Ask ${recipients.length === chats.length ? "all" : recipients.length} panes${blind ? ", blind" : ""}`;
}

function RecipientMenu({
  chats,
  target,
  recipientCount,
}: {
  chats: Chat[];
  target?: Chat;
  recipientCount: number;
}) {
  const createSelectHandler = (id: string | null) => () =>
    useViewStore.setState({ targetChatId: id });
  const getMenuGroups = () => [
    [{ label: "All panes", icon: Columns3, run: createSelectHandler(null) }],
    chats.map((chat) => ({
      label: getPaneLabel(chat),
      icon: MessageSquare,
      run: createSelectHandler(chat.id),
    })),
  ];
  const broadcastLabel =
    recipientCount === chats.length
      ? "To all panes"
      : `To ${recipientCount} of ${chats.length} panes`;
  return (
    <Menu
      align="start"
      groups={getMenuGroups}
      trigger={
        <Button variant="ghost" className="recipients">
          {target ? (
            <>
              Only to <PaneBadge chat={target} />{" "}
              <span className="truncate">{getPaneName(target)}</span>
            </>
          ) : (
            broadcastLabel
          )}
          <ChevronDown />
        </Button>
      }
    />
  );
}

/** Shows a warning for each of `chats` whose model is known not to support one of `files`. */
function UnsupportedFileWarnings({ files, chats }: { files: Attachment[]; chats: Chat[] }) {
  const { list } = useModels();
  return chats.map((chat) => {
    const supportedKinds = list?.items.find(({ name }) => name === chat.model_name)?.file_kinds;
    const unsupportedFile =
      supportedKinds &&
      files.find(
        ({ media_type }) => !["text", ...supportedKinds].some((kind) => media_type.includes(kind)),
      );
    return (
      unsupportedFile && (
        <Notice key={chat.id} tone="warning">
          {getPaneLabel(chat)} cannot read {unsupportedFile.name}.
        </Notice>
      )
    );
  });
}
