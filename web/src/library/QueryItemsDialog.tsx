import { Trash2 } from "lucide-react";
import { type FormEvent, useState } from "react";
import { api, unwrapResponse, withPathParams } from "../api/client";
import { useAsyncData } from "../api/useAsyncData";
import { Button, IconButton } from "../ui/Button";
import { Dialog } from "../ui/Dialog";
import { LoadingState } from "../ui/Notice";
import { matchesQuery } from "../ui/SearchList";
import { runWithErrorToast, showToast } from "../ui/toast";

const loadQueryItems = () => unwrapResponse(api.GET("/api/query-items"));

/** Lets an admin manage the prompts that are suggested to all users. */
export default function QueryItemsDialog() {
  const { data, error, reload } = useAsyncData(loadQueryItems);
  const [inputText, setInputText] = useState("");
  const addQueryItem = (query: string) =>
    unwrapResponse(api.POST("/api/query-items", { body: { query } })).then(reload);
  async function removeQueryItem(query_item_id: string, query: string) {
    await unwrapResponse(
      api.DELETE("/api/query-items/{query_item_id}", withPathParams({ query_item_id })),
    );
    showToast("Removed the suggestion", { label: "Undo", run: () => addQueryItem(query) });
    await reload();
  }
  function handleSubmit(event: FormEvent) {
    event.preventDefault();
    runWithErrorToast(() => addQueryItem(inputText));
  }
  return (
    <Dialog title="Suggested prompts" size="medium">
      <form className="cluster" onSubmit={handleSubmit}>
        <input
          className="input"
          aria-label="Find or add a prompt"
          placeholder="Find a prompt, or add one for everyone"
          dir="auto"
          required
          value={inputText}
          onChange={(event) => setInputText(event.target.value)}
        />
        <Button type="submit">Add</Button>
      </form>
      {!data && <LoadingState error={error} />}
      <ul className="found-list scrolling">
        {data?.items
          .filter(({ query }) => matchesQuery(inputText, query))
          .map(({ id, query }) => (
            <li key={id}>
              <span className="grow" dir="auto">
                {query}
              </span>
              <IconButton
                icon={Trash2}
                label="Remove"
                onClick={() => runWithErrorToast(() => removeQueryItem(id, query))}
              />
            </li>
          ))}
      </ul>
    </Dialog>
  );
}
