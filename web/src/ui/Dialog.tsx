import { Dialog as Base } from "@base-ui/react/dialog";
import { X } from "lucide-react";
import { type FormEvent, type ReactNode, useRef, useState } from "react";
import { getErrorMessage } from "../api/client";
import { Button, IconButton } from "./Button";
import { closeDialog } from "./dialogs";
import { Notice } from "./Notice";

interface DialogProps {
  title: string;
  size?: "small" | "medium" | "large";
  /** Omits the title bar and the padding, for content such as a `SearchList`. */
  hideHeader?: boolean;
  /** Overrides `closeDialog`, for a dialog that is rendered inline instead of by `openDialog`. */
  onClose?: () => void;
  children: ReactNode;
}

export function Dialog({
  title,
  size = "small",
  hideHeader,
  onClose = closeDialog,
  children,
}: DialogProps) {
  const popupRef = useRef<HTMLDivElement>(null);
  const findFirstField = () =>
    popupRef.current?.querySelector<HTMLElement>("input, textarea") ?? true;
  return (
    <Base.Root open onOpenChange={() => onClose()}>
      <Base.Portal>
        <Base.Backdrop className="backdrop" />
        <Base.Popup
          ref={popupRef}
          className={`popup dialog ${size}`}
          aria-label={title}
          initialFocus={findFirstField}
        >
          {hideHeader ? (
            children
          ) : (
            <>
              <header>
                <Base.Title className="grow truncate">{title}</Base.Title>
                <Base.Close render={<IconButton icon={X} label="Close" />} />
              </header>
              <div className="dialog-body stack">{children}</div>
            </>
          )}
        </Base.Popup>
      </Base.Portal>
    </Base.Root>
  );
}

interface DialogFormProps {
  submitLabel: string;
  danger?: boolean;
  /** The dialog closes when this callback resolves, and shows the error if it throws. */
  onSubmit: () => unknown;
  /** Called when any field of the form changes. */
  onChange?: () => void;
  children: ReactNode;
}

export function DialogForm({ submitLabel, danger, onSubmit, onChange, children }: DialogFormProps) {
  const [state, setState] = useState<{ busy?: boolean; error?: string }>({});
  async function handleSubmit(event: FormEvent) {
    event.preventDefault();
    if (state.busy) return;
    setState({ busy: true });
    try {
      await onSubmit();
      closeDialog();
    } catch (error) {
      setState({ error: getErrorMessage(error) });
    }
  }
  return (
    <form className="stack" onSubmit={handleSubmit} onChange={onChange}>
      {children}
      {state.error && <Notice tone="danger">{state.error}</Notice>}
      <div className="dialog-actions">
        <Button onClick={closeDialog}>Cancel</Button>
        <Button type="submit" variant={danger ? "danger" : "primary"}>
          {submitLabel}
        </Button>
      </div>
    </form>
  );
}
