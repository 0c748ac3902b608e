import "./library.css";
import { Search, Users } from "lucide-react";
import type { ComponentProps } from "react";
import type { Schemas } from "../api/types";
import { Field } from "../ui/Field";
import { isShared, type ListedItem } from "./items";

export function Excerpt({ excerpt: { text, marks } }: { excerpt: Schemas["Excerpt"] }) {
  const characters = [...text];
  const sliceText = (start = 0, end?: number) => characters.slice(start, end).join("");
  return (
    <span className="excerpt" dir="auto">
      {marks.flatMap(({ start, end }, index) => [
        sliceText(marks[index - 1]?.end, start),
        <mark key={start}>{sliceText(start, end)}</mark>,
      ])}
      {sliceText(marks.at(-1)?.end)}
    </span>
  );
}

export function ItemSummary({ item }: { item: ListedItem }) {
  return (
    <span className="grow found">
      <span className="cluster">
        <bdi className="truncate found-title">{item.title}</bdi>
        {isShared(item) && (
          <span className="chip compact">
            <Users /> Shared
          </span>
        )}
        <bdi className="grow truncate quiet small found-labels">
          {[item.category, ...item.tags.map((tag) => `#${tag}`)].filter(Boolean).join("  ")}
        </bdi>
      </span>
      <Excerpt excerpt={item.excerpt} />
    </span>
  );
}

export function SearchBox({ onQueryChange }: { onQueryChange: (text: string) => void }) {
  const label = "Search the library by words or meaning";
  return (
    <div className="search-box">
      <Search />
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        dir="auto"
        onChange={(event) => onQueryChange(event.target.value)}
      />
    </div>
  );
}

type TextFieldProps = { label: string; hint?: string } & ComponentProps<"input">;

export function TextField({ label, hint, ...input }: TextFieldProps) {
  return (
    <Field label={label} hint={hint}>
      {(control) => <input {...control} dir="auto" autoComplete="off" {...input} />}
    </Field>
  );
}

export const splitTags = (text: string) =>
  text
    .split(",")
    .map((tag) => tag.trim())
    .filter(Boolean);
