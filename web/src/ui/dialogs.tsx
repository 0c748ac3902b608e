import { lazy, type ReactNode, Suspense, useDeferredValue } from "react";
import { create } from "zustand";
import type { ConfirmDialogProps } from "./ConfirmDialog";
import { ErrorBoundary } from "./ErrorBoundary";
import { showToast } from "./toast";

const ConfirmDialog = lazy(() => import("./ConfirmDialog"));

const useDialogStore = create(() => ({ element: null as ReactNode, dialogKey: 0 }));

/**
 * Shows `element`, replacing any open dialog. `element` must render a `Dialog`, and may be a lazy
 * component.
 */
export const openDialog = (element: ReactNode) =>
  useDialogStore.setState(({ dialogKey }) => ({ element, dialogKey: dialogKey + 1 }));

export const closeDialog = () => useDialogStore.setState({ element: null });

/** Opens a dialog that asks for confirmation or, if `props.field` is set, for a line of text. */
export const openConfirmDialog = (props: ConfirmDialogProps) =>
  openDialog(<ConfirmDialog {...props} />);

const showLoadError = () =>
  showToast("That did not load. Check that the server runs, then reload the page.");

export function DialogHost() {
  const requestedDialog = useDialogStore();
  // Deferring the value makes a lazy dialog appear as soon as its chunk has loaded. Closing uses
  // the current value, so it takes effect immediately.
  const deferredDialog = useDeferredValue(requestedDialog);
  const { element, dialogKey } = requestedDialog.element ? deferredDialog : requestedDialog;
  return (
    <Suspense>
      <ErrorBoundary key={dialogKey} onError={showLoadError}>
        {element}
      </ErrorBoundary>
    </Suspense>
  );
}
