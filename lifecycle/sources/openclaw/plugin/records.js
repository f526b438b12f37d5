// Everything that leaves the gateway is named in this file. Hook contexts can hold the whole
// configuration and tool results hold output, so nothing is ever passed on whole.

import { createHash } from "node:crypto";

const MAX_TEXT = 400_000;
const ARGUMENTS = [
  "title", "label", "task", "description", "action", "command",
  "path", "file_path", "query", "pattern", "url",
];

const REFUSED = new Set(["blocked", "denied", "forbidden", "approval-unavailable"]);

const cut = (text, limit = MAX_TEXT) => (typeof text === "string" ? text.slice(0, limit) : undefined);

/** Pairs a prompt with the message that it ends in, without showing the prompt. */
function fingerprint(text = "") {
  return createHash("sha256").update(text.trim().split("\n").at(-1)).digest("hex").slice(0, 12);
}

const place = (ctx) => ({ session: ctx.sessionKey, platform: ctx.channelId, account: ctx.accountId });

/** Slack's `replyToMode` for a message: its channel's own, else that for its kind of chat, else its account's. */
function replyMode(config, { channelId, accountId, conversationId = "", sessionKey }) {
  if (channelId !== "slack") return undefined;
  const account = { ...config.channels?.slack, ...config.channels?.slack?.accounts?.[accountId] };
  const [kind, id = ""] = conversationId.toLowerCase().split(":").slice(-2);
  const type = kind === "user" ? "direct" : sessionKey.includes(":group:") ? "group" : "channel";
  const rooms = type === "direct" ? {} : (account.channels ?? {});
  const room = Object.keys(rooms).find((key) => key.toLowerCase().split(":").at(-1) === id);
  const own = rooms[room]?.replyToMode ?? rooms["*"]?.replyToMode;
  return own ?? account.replyToModeByChatType?.[type] ?? account.replyToMode;
}

export function received(event, ctx, { config, isCommand }) {
  const agent = config.agents?.entries?.[ctx.sessionKey?.split(":")[1]];
  const queue = config.messages?.queue;
  return {
    hook: "received",
    ...place(ctx),
    to: ctx.conversationId,
    via: event.metadata?.to,
    thread: event.threadId,
    reply_to: event.replyToId,
    reply_mode: replyMode(config, ctx),
    chat_name: event.metadata?.channelName,
    message: event.messageId,
    sender: event.senderId,
    sender_name: event.metadata?.senderName,
    age_ms: Number.isFinite(event.timestamp) ? Math.round(Date.now() - event.timestamp) : undefined,
    text: cut(event.content),
    fingerprint: fingerprint(event.content),
    command: isCommand(event.content),
    unmentioned: agent?.groupChat?.unmentionedInbound ?? config.messages?.groupChat?.unmentionedInbound,
    queue: queue?.byChannel?.[ctx.channelId] ?? queue?.mode,
  };
}

/** The event also has the pairing code, which approves the sender and must not leave the gateway. */
export const pairing = ({ channel, accountId, senderId, metadata }) => ({
  hook: "pairing",
  platform: channel,
  account: accountId,
  sender: senderId,
  sender_name: cut(metadata?.name ?? metadata?.firstName ?? metadata?.username ?? metadata?.tag, 200),
});

export const prompt = (event, ctx) => ({
  hook: "prompt",
  run: ctx.runId,
  session: ctx.sessionKey,
  trigger: ctx.trigger,
  native_chat: ctx.chatId,
  origin: ctx.inputProvenance?.kind,
  origin_tool: ctx.inputProvenance?.sourceTool,
  origin_session: ctx.inputProvenance?.sourceSessionKey,
  marker: /^(#[\w.-]{1,64}(?= )|\[System\])/.exec(event.prompt)?.[0],
  fingerprint: fingerprint(event.prompt),
});

export const lifecycle = ({ runId, data }, run, approvalMs) => ({
  hook: "lifecycle",
  run: runId,
  session: run.session,
  phase: data.phase,
  call: data.toolCallId,
  // The event has no expiry, and OpenClaw allows every command's approval the same time.
  expires_ms: data.phase === "waiting-approval" ? approvalMs : undefined,
  aborted: data.aborted,
  yielded: data.yielded,
  stop_reason: data.stopReason,
  error: cut(data.error, 4000),
  disposition: data.terminalReply?.disposition,
  code: data.terminalReply?.code,
  text: data.phase === "end" ? cut(data.terminalReply?.text ?? run.said) : undefined,
});

/** Whether a person or a policy refused the call. For a command, only the start of OpenClaw's own error says so. */
function wasDenied({ isError, result }) {
  const details = result?.details ?? {};
  if (!isError || Number.isInteger(details.exitCode)) return undefined;
  return REFUSED.has(details.status) || /^exec denied\b/i.test(details.error ?? details.aggregated);
}

function sortedKeys(_key, value) {
  if (value?.constructor !== Object) return value;
  return Object.fromEntries(Object.keys(value).sort().map((key) => [key, value[key]]));
}

/** Equal for calls with equal arguments, most of which never leave the gateway. */
function argumentsFingerprint(args) {
  if (!args || Object.keys(args).length === 0) return undefined;
  return createHash("sha256").update(JSON.stringify(args, sortedKeys)).digest("hex").slice(0, 16);
}

export const tool = ({ runId, data }) => ({
  hook: "tool",
  run: runId,
  phase: data.phase,
  call: data.toolCallId,
  name: data.name,
  args: data.args && Object.fromEntries(ARGUMENTS.map((name) => [name, cut(data.args[name], 4000)])),
  fingerprint: argumentsFingerprint(data.args),
  failed: data.isError,
  denied: wasDenied(data),
  exit_code: Number.isInteger(data.result?.details?.exitCode) ? data.result.details.exitCode : undefined,
});

/** The sum of one attempt's model calls. `input` is without the cached tokens. */
export const usage = ({ runId, provider, model, usage }, calls) => ({
  hook: "usage",
  run: runId,
  provider,
  model,
  calls,
  input: usage.input,
  output: usage.output,
  cache_read: usage.cacheRead,
  cache_write: usage.cacheWrite,
  cost: usage.cost?.total,
});

export const progressCommand = (ctx) => ({
  hook: "progress_command",
  platform: ctx.channel,
  account: ctx.accountId,
  to: ctx.to,
  origin: ctx.from,
  thread: ctx.messageThreadId,
});

export const progressTool = (session) => ({ hook: "progress_tool", session });

export const pulse = ({ runId, stream }) => ({ hook: "pulse", run: runId, stream });

export const compaction = (phase, ctx) => ({ hook: "compaction", run: ctx.runId, session: ctx.sessionKey, phase });

export const retrying = ({ runId }) => ({ hook: "retrying", run: runId });

export const payload = ({ payload, kind, runId }, ctx) => ({
  hook: "payload",
  ...place(ctx),
  to: ctx.conversationId,
  run: runId,
  answering: ctx.messageId,
  kind,
  text: cut(payload.text),
  media: Boolean(payload.mediaUrl || payload.mediaUrls?.length),
  is_error: payload.isError,
  is_notice: Boolean(
    payload.isStatusNotice || payload.isCompactionNotice || payload.isFallbackNotice ||
    payload.isReasoning || payload.isCommentary || payload.btw,
  ),
});

export const sending = (event, ctx, { filtered }) => ({
  hook: "sending",
  ...place(ctx),
  to: event.to,
  thread: event.threadId,
  text: cut(event.content),
  filtered,
});

export const sent = (event, ctx) => ({
  hook: "sent",
  ...place(ctx),
  to: event.to,
  run: event.runId,
  text: cut(event.content),
  success: event.success,
  message: event.messageId,
  error: cut(event.error, 4000),
});

export const spawned = (event, ctx) => ({
  hook: "spawned",
  session: ctx.requesterSessionKey,
  child: event.childSessionKey,
  label: event.label,
});

export const childEnded = (event) => ({
  hook: "child_ended",
  session: event.targetSessionKey,
  outcome: event.outcome,
  error: cut(event.error, 4000),
});

export const sessionEnded = (event) => ({ hook: "session_ended", session: event.sessionKey, reason: event.reason });

const job = ({ id, name, enabled, schedule, payload, state }) => ({
  id,
  name,
  enabled,
  does: payload?.kind,
  cron: schedule?.expr,
  tz: schedule?.tz ?? Intl.DateTimeFormat().resolvedOptions().timeZone,
  every_ms: schedule?.everyMs,
  stagger_ms: schedule?.staggerMs,
  next_run: state?.nextRunAtMs,
});

export const jobs = (list, enabled) => ({ hook: "jobs", jobs: list.map(job), enabled });

export const jobChanged = (event) => ({
  hook: "job",
  action: event.action,
  job: job(event.job ?? { id: event.jobId }),
  started: event.runAtMs,
  status: event.status,
  error: cut(event.error, 4000),
  // The summary of a job that runs a command is that command's output.
  summary: event.job?.payload?.kind === "agentTurn" ? cut(event.summary, 4000) : undefined,
  delivery: event.deliveryStatus,
  delivery_error: cut(event.deliveryError, 4000),
  suppressed: Boolean(event.deliverySuppressionReason),
});
