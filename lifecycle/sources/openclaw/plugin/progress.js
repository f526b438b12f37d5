// "How is it going?", as a chat command that needs no model and as a tool for the agent.

import * as records from "./records.js";

const PATIENCE_MS = 2500; // Discord gives a slash command 3 seconds
const UNKNOWN = "No progress report is available for this chat right now.";

export function offerProgress(api, link, isIncognito) {
  const ask = async (session, record) => {
    const answer = isIncognito(session) ? undefined : await link.ask(record, { expendable: true, patience: PATIENCE_MS });
    return answer?.text ?? UNKNOWN;
  };
  api.registerCommand({
    name: "progress",
    description: "Show what the agent is working on in this chat",
    handler: async (ctx) => ({ text: await ask(ctx.sessionKey, records.progressCommand(ctx)) }),
  });
  const tool = ({ sessionKey }) => ({
    name: "chat_progress",
    label: "Chat progress",
    description: "Report the open requests in this chat: how long each has run, its sub-agents, and what it waits for.",
    parameters: { type: "object", properties: {} },
    async execute() {
      const text = await ask(sessionKey, records.progressTool(sessionKey));
      return { content: [{ type: "text", text }], details: {} };
    },
  });
  api.registerTool(tool, { name: "chat_progress" });
}
