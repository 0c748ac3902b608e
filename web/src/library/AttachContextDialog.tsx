import { getPaneLabel } from "../panes/identity";
import { useSessionStore } from "../sessions/store";
import { ItemPickerDialog } from "./ItemPickerDialog";
import { attachItems, compareWithItems } from "./items";

export default function AttachContextDialog({ chatId = "" }: { chatId?: string }) {
  const session = useSessionStore((sessionState) => sessionState.session);
  if (!session) return null;
  const findChat = (target: string) => session.chats.find(({ id }) => id === target);
  return (
    <ItemPickerDialog
      targets={session.chats.map((chat) => [chat.id, getPaneLabel(chat)])}
      initialTarget={chatId}
      onAttach={(items, target) => attachItems(session, items, findChat(target))}
      onCompare={(items, target) => compareWithItems(session, items, findChat(target))}
    />
  );
}
