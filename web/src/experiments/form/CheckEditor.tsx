import "./form.css";
import { Plus, SlidersHorizontal, X } from "lucide-react";
import { useState } from "react";
import { TextField } from "../../library/components";
import { ModelField } from "../../panes/SetupDialog";
import { Button, IconButton } from "../../ui/Button";
import { Field, SelectField } from "../../ui/Field";
import { CHECK_NAMES } from "../checks";
import { Checkbox } from "./Checkbox";
import {
  acceptsJudge,
  CHECK_FIELDS,
  changeCheckKind,
  type DraftCheck,
  FLAG_LABELS,
  type FlagKey,
} from "./checkDraft";

interface CheckEditorProps {
  name: string;
  check: DraftCheck;
  /** Replaces the hint of the check's kind. */
  note?: string;
  onChange: (change: Partial<DraftCheck>) => void;
  onRemove?: () => void;
}

export function CheckEditor({ name, check, note, onChange, onRemove }: CheckEditorProps) {
  const { kind, texts } = check;
  const { hint, text, hasSeveralTexts, flags = [], numbers = [] } = CHECK_FIELDS[kind];
  const [areOptionsOpen, setAreOptionsOpen] = useState(false);
  const hasModel = acceptsJudge(kind);
  const mainFlag = numbers.length === 0 ? flags[0] : undefined;
  // An option that is set is never hidden.
  const otherFlags = ["negate" as const, ...flags].filter(
    (key) => key !== mainFlag && (areOptionsOpen || check[key]),
  );
  const renderFlag = (key: FlagKey) => (
    <Checkbox
      key={key}
      label={FLAG_LABELS[key]}
      checked={!!check[key]}
      onChange={(checked) => onChange({ [key]: checked })}
    />
  );
  return (
    <fieldset className="draft-check" aria-label={name}>
      <div className="check-head">
        <div className="field-row grow">
          <SelectField
            label="Kind"
            value={kind}
            options={Object.entries(CHECK_NAMES).filter(
              ([option]) => (option === "case") === (kind === "case"),
            )}
            onChange={(kind) => onChange(changeCheckKind(check, kind as DraftCheck["kind"]))}
          />
          {hasModel && (
            <ModelField
              name={check.model_name ?? (kind === "judge" ? "Choose a model" : "Choose a judge")}
              onSelect={(model_name) => onChange({ model_name })}
            />
          )}
          {numbers.map(([key, label, placeholder]) => (
            <TextField
              key={key}
              label={label}
              placeholder={placeholder}
              inputMode="decimal"
              value={check[key] ?? ""}
              onChange={({ target }) => onChange({ [key]: target.value })}
            />
          ))}
          {mainFlag && renderFlag(mainFlag)}
        </div>
        <IconButton
          icon={SlidersHorizontal}
          label={`Options of ${name.toLowerCase()}`}
          aria-expanded={areOptionsOpen}
          onClick={() => setAreOptionsOpen(!areOptionsOpen)}
        />
        {onRemove && (
          <IconButton icon={X} label={`Remove ${name.toLowerCase()}`} onClick={onRemove} />
        )}
      </div>
      {text && (kind !== "auto" || areOptionsOpen || texts.some(Boolean)) && (
        <CheckTexts check={check} onChange={(texts) => onChange({ texts, version: undefined })} />
      )}
      {(note ?? hint) && <p className="quiet small">{note ?? hint}</p>}
      {areOptionsOpen && hasSeveralTexts && (
        <div className="compact">
          <Button variant="ghost" icon={Plus} onClick={() => onChange({ texts: [...texts, ""] })}>
            Add another value
          </Button>
        </div>
      )}
      {otherFlags.length > 0 && <div className="check-flags">{otherFlags.map(renderFlag)}</div>}
      {(areOptionsOpen || check.name) && (
        <TextField
          label="Name in the results"
          value={check.name ?? ""}
          onFocus={() => setAreOptionsOpen(true)}
          onChange={({ target }) => onChange({ name: target.value })}
        />
      )}
    </fieldset>
  );
}

function CheckTexts({
  check,
  onChange,
}: {
  check: DraftCheck;
  onChange: (texts: string[]) => void;
}) {
  const { texts } = check;
  const {
    text: [label, placeholder] = [""],
    hasSeveralTexts,
    isCode,
    flags,
  } = CHECK_FIELDS[check.kind];
  const conjunction = check.require_all && flags?.includes("require_all") ? "And" : "Or";
  return texts.slice(0, hasSeveralTexts ? undefined : 1).map((text, index) => (
    <Field
      // biome-ignore lint/suspicious/noArrayIndexKey: The field has no local state.
      key={index}
      label={index ? conjunction : label}
      actions={
        index > 0 && (
          <IconButton
            icon={X}
            label={`Remove value ${index + 1}`}
            onClick={() => onChange(texts.toSpliced(index, 1))}
          />
        )
      }
    >
      {(control) => (
        <textarea
          {...control}
          className={isCode ? "input mono" : "input"}
          dir="auto"
          placeholder={texts.length > 1 && hasSeveralTexts ? undefined : placeholder}
          value={text}
          onChange={({ target }) => onChange(texts.with(index, target.value))}
        />
      )}
    </Field>
  ));
}
