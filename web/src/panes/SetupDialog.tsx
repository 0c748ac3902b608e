import { ChevronsUpDown, Columns3 } from "lucide-react";
import {
  type ComponentType,
  createContext,
  type ReactNode,
  use,
  useEffect,
  useEffectEvent,
  useRef,
  useState,
} from "react";
import { ToolSelector } from "../agents/ToolSelector";
import { getErrorMessage } from "../api/client";
import type { ChatChange, Setup as PaneSetup } from "../api/types";
import ModelPicker from "../models/ModelPicker";
import { useSessionStore } from "../sessions/store";
import { Button, IconButton } from "../ui/Button";
import { Dialog } from "../ui/Dialog";
import { closeDialog } from "../ui/dialogs";
import { Field } from "../ui/Field";
import { Notice } from "../ui/Notice";
import { runWithErrorToast, showToast } from "../ui/toast";
import { updateAllPanes, updatePane } from "./actions";
import {
  OUTPUT_SCHEMA_FIELD,
  SETTING_FIELDS,
  type SetupField,
  SYSTEM_PROMPT_FIELD,
} from "./fields";
import { getPaneLabel } from "./identity";

interface SectionProps {
  chat: PaneSetup;
}

/** The form's sections in display order. Each section saves its own changes. */
const SECTIONS: Record<string, ComponentType<SectionProps>> = {
  model: ModelSection,
  system: ({ chat }) => <SettingField chat={chat} field={SYSTEM_PROMPT_FIELD} />,
  settings: ({ chat }) => (
    <div className="setup-grid">
      {SETTING_FIELDS.map((field) => (
        <SettingField key={field.label} chat={chat} field={field} />
      ))}
    </div>
  ),
  tools: ToolsSection,
  schema: ({ chat }) => <SettingField chat={chat} field={OUTPUT_SCHEMA_FIELD} />,
};

/** Holds a callback for each input field, which saves it and returns whether that succeeded. */
const SaveCallbacksContext = createContext(new Set<() => Promise<boolean>>());

export interface SetupHandlers {
  onChange: (change: ChatChange) => unknown;
  /** Applies `change` to all panes. Undefined if there is only one pane. */
  onChangeAll?: (change: ChatChange) => unknown;
}

const SetupHandlersContext = createContext<SetupHandlers>({ onChange: () => {} });

export default function PaneSetupDialog({ chatId }: { chatId: string }) {
  const chat = useSessionStore(({ session }) => session?.chats.find(({ id }) => id === chatId));
  const isSinglePane = useSessionStore(({ session }) => session?.chats.length === 1);
  if (!chat) return null;
  return (
    <SetupDialog
      title={getPaneLabel(chat)}
      chat={chat}
      onChange={(change) => updatePane(chat.id, change)}
      onChangeAll={isSinglePane ? undefined : (change) => updateAllPanes(chat.session_id, change)}
      onClose={closeDialog}
    />
  );
}

interface SetupDialogProps extends SectionProps, SetupHandlers {
  title: string;
  onClose: () => void;
  /** Additional fields, which are rendered first. */
  children?: ReactNode;
}

/** Edits the setup of a session's pane, or of a pane that has not been created yet. */
export function SetupDialog({ title, chat, onClose, children, ...handlers }: SetupDialogProps) {
  const [saveCallbacks] = useState(() => new Set<() => Promise<boolean>>());
  const [hasInvalidField, setHasInvalidField] = useState(false);

  // The dialog stays open if a value is invalid, so that a typo does not discard a long schema.
  async function saveAndClose() {
    const saveResults = await Promise.all([...saveCallbacks].map((save) => save()));
    if (saveResults.every(Boolean)) return onClose();
    setHasInvalidField(true);
    document.querySelector<HTMLElement>(".dialog [aria-invalid=true]")?.focus();
  }
  return (
    <Dialog title={title} size="medium" onClose={hasInvalidField ? onClose : saveAndClose}>
      {children}
      <SetupHandlersContext value={handlers}>
        <SaveCallbacksContext value={saveCallbacks}>
          {Object.entries(SECTIONS).map(([name, Section]) => (
            <Section key={name} chat={chat} />
          ))}
        </SaveCallbacksContext>
      </SetupHandlersContext>
      <div className="cluster">
        {hasInvalidField ? (
          <>
            <div className="grow">
              <Notice tone="warning">A field marked in red is not saved.</Notice>
            </div>
            <Button onClick={onClose}>Close anyway</Button>
          </>
        ) : (
          <p className="grow quiet small">
            Changes are saved as you go.{" "}
            <Columns3 className="in-text" role="img" aria-label="The button beside a field" />{" "}
            applies a value to all panes.
          </p>
        )}
        <Button variant="primary" onClick={saveAndClose}>
          Done
        </Button>
      </div>
    </Dialog>
  );
}

function ApplyToAllButton({ label, getChange }: { label: string; getChange: () => ChatChange }) {
  const { onChangeAll } = use(SetupHandlersContext);
  async function applyToAll() {
    await onChangeAll?.(getChange());
    showToast(`${label}: applied to all panes`);
  }
  return (
    onChangeAll && (
      <IconButton
        icon={Columns3}
        label={`Apply to all panes: ${label}`}
        onClick={() => runWithErrorToast(applyToAll)}
      />
    )
  );
}

function ToolsSection({ chat }: SectionProps) {
  const { onChange } = use(SetupHandlersContext);
  return (
    <ToolSelector
      savedTools={chat.tools}
      onSave={(tools) => onChange({ tools })}
      renderActions={(tools) => <ApplyToAllButton label="Tools" getChange={() => ({ tools })} />}
    />
  );
}

function ModelSection({ chat: { model_name } }: SectionProps) {
  const { onChange } = use(SetupHandlersContext);
  return (
    <ModelField
      name={model_name}
      onSelect={(model_name) => onChange({ model_name })}
      actions={<ApplyToAllButton label="Model" getChange={() => ({ model_name })} />}
    />
  );
}

interface ModelFieldProps {
  name: string;
  onSelect: (name: string) => unknown;
  actions?: ReactNode;
}

export function ModelField({ name, onSelect, actions }: ModelFieldProps) {
  const [isPickerOpen, setIsPickerOpen] = useState(false);
  return (
    <Field label="Model" actions={actions}>
      {(control) => (
        <>
          <button
            type="button"
            {...control}
            className="input cluster"
            onClick={() => setIsPickerOpen(true)}
          >
            <span className="grow truncate">{name}</span> <ChevronsUpDown className="quiet" />
          </button>
          {isPickerOpen && (
            <ModelPicker
              title="Change model"
              onSelect={onSelect}
              onClose={() => setIsPickerOpen(false)}
            />
          )}
        </>
      )}
    </Field>
  );
}

function SettingField({ chat, field }: SectionProps & { field: SetupField }) {
  const { onChange } = use(SetupHandlersContext);
  const [inputText, setInputText] = useState<string>();
  const [error, setError] = useState<string>();
  const savedTextRef = useRef<string>(undefined);
  const value = inputText ?? field.getText(chat);

  async function saveField(text = inputText) {
    try {
      if (text !== undefined && text !== savedTextRef.current) await onChange(field.toChange(text));
    } catch (saveError) {
      setError(getErrorMessage(saveError).replace(/^\w+: /, ""));
      return false;
    }
    savedTextRef.current = text;
    setError(undefined);
    return true;
  }
  const saveCallbacks = use(SaveCallbacksContext);
  const saveLatest = useEffectEvent(() => saveField());
  useEffect(() => {
    const saveCallback = () => saveLatest();
    saveCallbacks.add(saveCallback);
    return () => {
      saveCallbacks.delete(saveCallback);
      saveCallback(); // Browser back navigation closes the dialog without a blur event.
    };
  }, [saveCallbacks]);

  const inputProps = {
    value,
    placeholder: field.placeholder,
    onBlur: () => saveField(),
    onChange: (event: { target: { value: string } }) => setInputText(event.target.value),
  };
  function handleSelect(choice: string) {
    setInputText(choice);
    saveField(choice);
  }
  return (
    <Field
      label={field.label}
      error={error}
      actions={<ApplyToAllButton label={field.label} getChange={() => field.toChange(value)} />}
    >
      {(control) => {
        switch (field.kind) {
          case "number":
            return (
              <input
                {...control}
                {...inputProps}
                inputMode="decimal"
                autoComplete="off"
                onKeyDown={({ key }) => key === "Enter" && saveField()}
              />
            );
          case "text":
            return <textarea {...control} {...inputProps} dir="auto" />;
          case "json":
            return (
              <textarea {...control} {...inputProps} className="input mono" spellCheck={false} />
            );
          case "choice":
            return (
              <select
                {...control}
                value={value}
                onChange={(event) => handleSelect(event.target.value)}
              >
                <option value="">{field.placeholder}</option>
                {field.choices?.map((choice) => (
                  <option key={choice}>{choice}</option>
                ))}
              </select>
            );
        }
      }}
    </Field>
  );
}
