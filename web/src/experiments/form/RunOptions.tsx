import { TextField } from "../../library/components";
import { type Draft, NUMBER_FIELDS, type UpdateDraft } from "./draft";

export function RunOptions({ draft, onChange }: { draft: Draft; onChange: UpdateDraft }) {
  const isSample = !!(draft.limit.trim() || draft.seed);
  const numberFields = NUMBER_FIELDS.filter(({ key }) => key !== "seed" || isSample);
  return (
    <>
      <TextField
        label="Title"
        placeholder={draft.set?.name}
        value={draft.title}
        onChange={({ target }) => onChange({ title: target.value })}
      />
      <div className="field-row">
        {numberFields.map(({ key, label, placeholder }) => (
          <TextField
            key={key}
            label={label}
            placeholder={placeholder}
            inputMode="decimal"
            value={draft[key]}
            onChange={({ target }) => onChange({ [key]: target.value })}
          />
        ))}
      </div>
      {isSample && (
        <p className="quiet small">
          The sample is random. The same seed picks the same cases, and a larger sample includes a
          smaller one.
        </p>
      )}
      <label className="cluster reuse-option">
        <input
          type="checkbox"
          checked={draft.reuse}
          aria-describedby="reuse-hint"
          onChange={({ target }) => onChange({ reuse: target.checked })}
        />
        Reuse earlier answers
      </label>
      <p id="reuse-hint" className="quiet small">
        If the same set-up answered the same case in one of your experiments, that answer is taken
        at no cost. Turn it off to sample again, or if a model or a tool’s data has changed.
      </p>
    </>
  );
}
