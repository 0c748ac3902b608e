import { Dialog } from "../ui/Dialog";
import { closeDialog } from "../ui/dialogs";
import { runWithErrorToast } from "../ui/toast";
import { ModelSearch } from "./ModelSearch";

interface ModelPickerProps {
  title: string;
  onSelect: (name: string) => unknown;
  onClose?: () => void;
}

export default function ModelPicker({ title, onSelect, onClose = closeDialog }: ModelPickerProps) {
  function handleSelect(name: string) {
    onClose();
    runWithErrorToast(() => onSelect(name));
  }
  return (
    <Dialog title={title} size="medium" hideHeader onClose={onClose}>
      <ModelSearch onSelect={handleSelect} />
    </Dialog>
  );
}
