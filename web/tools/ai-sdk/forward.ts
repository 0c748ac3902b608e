const { LAB_URL, LAB_TOKEN, LAB_MODEL } = process.env;
const setup = { model_name: LAB_MODEL, context_text: "Be brief.", tools: ["notes"] };

/** Call it for /api/chat and all below it, once you know who is signed in. */
export async function forward(request: Request, userId: string): Promise<Response> {
  const buildKey = (chatId: string) => `${encodeURIComponent(userId)}/${chatId}`;
  const callLab = (path: string, body?: string) =>
    fetch(`${LAB_URL}/api/chat${path}`, {
      method: request.method,
      headers: { authorization: `Bearer ${LAB_TOKEN}`, "content-type": "application/json" },
      body,
      signal: request.signal,
    });

  const { pathname, search } = new URL(request.url);
  const [, chatId, action] = /\/chat\/([\w-]+)\/(stream|messages|stop)$/.exec(pathname) ?? [];
  if (chatId) return callLab(`/${encodeURIComponent(buildKey(chatId))}/${action}${search}`);
  const { id, messages, trigger, messageId } = await request.json();
  return callLab("", JSON.stringify({ ...setup, id: buildKey(id), messages, trigger, messageId }));
}
