// The openclaw-web bridge. It reports what the gateway does and applies the service's answers.
// What any of it means is decided in Python.

import { join } from "node:path";

import { Link } from "./link.js";
import { offerProgress } from "./progress.js";
import * as records from "./records.js";

const BACKLOG_FILE = "openclaw-web-backlog.jsonl";
// Raise it, here and in install/bridge.py, in each release that changes the plugin.
const BRIDGE_VERSION = 2;
const HEARTBEAT_SECONDS = 20;
const RELOAD_MS = 30_000;
const REMEMBERED = 2000;
const PHASES = new Set(["start", "end", "error", "waiting-approval", "approval-resolved"]);
const PULSE_MS = 5000;
const PULSES = new Set(["thinking", "assistant"]);
// After every other plugin, so that we see their changes and never see what they cancel.
const LAST = { priority: -1_000_000 };

// One gateway loads this module several times and spreads its hooks over the copies.
// The number changes with the shape of what is shared, because an older version may have run in this process.
const shared = (globalThis[Symbol.for("openclaw-web.bridge.2")] ??= {
  link: new Link(),
  runs: new Map(),
  hiddenChildren: new Map(),
});
const { link, runs, hiddenChildren } = shared;

const isIncognito = (session) => Boolean(session?.includes(":incognito-") || hiddenChildren.has(session));

function remember(map, key, value) {
  map.set(key, value);
  if (map.size > REMEMBERED) map.delete(map.keys().next().value);
  return value;
}

/** A run is known from the first event that names its conversation. */
function runOf(id, session) {
  return runs.get(id) ?? (id && session && remember(runs, id, { session, hidden: isIncognito(session) }));
}

/**
 * The service answers with the receipt for each of the next few seconds, so that the final need not wait for one.
 * A record that `counts` towards the receipt voids every earlier offer.
 */
function tellOfWork(run, record, { counts = true, expendable = true } = {}) {
  if (counts || !run.offer) run.offer = {};
  const { offer } = run;
  const at = Date.now();
  link.ask(record, { expendable }).then((answer) => Object.assign(offer, { at, receipts: answer?.offers }));
}

function endsUnanswered({ phase, aborted, terminalReply }) {
  return phase === "error" || (phase === "end" && (aborted || terminalReply?.disposition !== "visible"));
}

function onAgentEvent(event) {
  const { stream, data } = event;
  const run = runOf(event.runId, event.sessionKey);
  if (!run) return;
  if (stream === "lifecycle" && (data.phase === "end" || data.phase === "error")) run.ended = true;
  if (run.hidden) return;
  // What follows a run that ends without an answer is OpenClaw's own text, which gets no receipt.
  if (stream === "lifecycle" && endsUnanswered(data)) run.offer = undefined;
  if (stream === "lifecycle" && PHASES.has(data.phase)) {
    if (data.phase === "start") tellOfWork(run, records.lifecycle(event, run), { expendable: false });
    else link.tell(records.lifecycle(event, run, shared.approvals?.DEFAULT_EXEC_APPROVAL_TIMEOUT_MS));
    run.streaming = run.said = undefined;
  } else if (stream === "tool" && (data.phase === "start" || data.phase === "result")) {
    tellOfWork(run, records.tool(event));
    run.streaming = run.said = undefined;
  } else if (stream === "run_status" && data.phase === "retrying") {
    link.tell(records.retrying(event), { expendable: true });
  } else if (stream === "usage") {
    run.modelCalls = (run.modelCalls ?? 0) + 1;
  } else if (stream === "compaction") {
    link.tell(records.compaction(data.phase, { runId: event.runId, sessionKey: run.session }), { expendable: true });
  } else if (PULSES.has(stream)) {
    if (stream === "assistant") run.said = data.text;
    // These come with every token. We report the first of each kind, and then one every few seconds.
    if (run.streaming === stream && Date.now() - run.pulsed < PULSE_MS) return;
    tellOfWork(run, records.pulse(event), { counts: stream === "thinking" && run.streaming !== stream });
    Object.assign(run, { streaming: stream, pulsed: Date.now() });
  }
}

function watchConversations(api, on) {
  const config = () => api.runtime?.config?.current?.() ?? api.config ?? {};
  const isCommand = (text) => api.runtime?.channel?.commands?.isControlCommandMessage?.(text, config());

  on("message_received", (event, ctx) => {
    if (ctx.sessionKey) link.tell(records.received(event, ctx, { config: config(), isCommand }));
  });
  on("channel_pairing_requested", (event) => link.tell(records.pairing(event)));
  on("before_prompt_build", async (event, ctx) => {
    if (!runs.has(ctx.runId)) return;
    const answer = await link.ask(records.prompt(event, ctx));
    if (answer?.note) return { prependContext: answer.note };
  });
  // A compaction that comes before a run is in no run's stream.
  on("before_compaction", (_event, ctx) => link.tell(records.compaction("start", ctx), { expendable: true }));
  on("after_compaction", (_event, ctx) => link.tell(records.compaction("end", ctx), { expendable: true }));
  on("llm_output", (event) => {
    const run = runs.get(event.runId);
    if (!run || !event.usage) return;
    link.tell(records.usage(event, run.modelCalls));
    run.modelCalls = undefined;
  });
  on("session_end", (event) => link.tell(records.sessionEnded(event)));
  on("subagent_ended", (event) => isIncognito(event.targetSessionKey) || link.tell(records.childEnded(event)));
  on("subagent_spawned", (event, ctx) => {
    if (isIncognito(ctx.requesterSessionKey)) remember(hiddenChildren, event.childSessionKey, true);
    else link.tell(records.spawned(event, ctx));
  });
  api.agent.events.registerAgentEventSubscription({ id: "openclaw-web", handle: onAgentEvent });
}

function takeOffer({ run: id, kind, text, is_error, is_notice }) {
  const run = runs.get(id);
  if (!run?.offer || kind !== "final" || !text?.trim() || is_error || is_notice) return;
  const { offer } = run;
  run.offer = undefined;
  return offer.receipts?.[Math.round((Date.now() - offer.at) / 1000)];
}

function watchSends(on) {
  on("reply_payload_sending", async (event, ctx) => {
    const record = records.payload(event, ctx);
    const asked = link.ask(record);
    const append = takeOffer(record) ?? (await asked)?.append;
    if (append) return { payload: { ...event.payload, text: event.payload.text + append } };
  }, LAST);
  on("message_sending", async (event, ctx) => {
    // Another handler's rewrite is invisible to us. Unless we are sure that there is none, we must assume one.
    const filtered = shared.sdk?.getGlobalHookRunner?.()?.getHookCount?.("message_sending") !== 1;
    const record = records.sending(event, ctx, { filtered });
    // A send does not say which run made it, and an incognito run can send to any chat.
    if ([...runs.values()].some((run) => run.hidden && !run.ended)) record.text = undefined;
    // Only OpenClaw's own notices have no conversation, and only they may be cancelled.
    if (ctx.sessionKey) link.tell(record);
    else if ((await link.ask(record))?.cancel) return { cancel: true, cancelReason: "openclaw-web delivered it" };
  }, LAST);
  on("message_sent", (event, ctx) => link.tell(records.sent(event, ctx)));
}

async function listJobs() {
  // A scheduler that is being replaced may throw. `cron_reconciled` then fires for the new one.
  const list = await shared.cron?.list({ includeDisabled: true }).catch(() => undefined);
  if (list) link.tell(records.jobs(list, shared.cronEnabled));
}

function watchJobs(on) {
  on("cron_changed", (event) => link.tell(records.jobChanged(event)));
  on("cron_reconciled", (event, ctx) => {
    Object.assign(shared, { cron: ctx.getCron?.(), cronEnabled: event.enabled });
    return listJobs();
  });
  // Installed into a running gateway, we get this hook and no `cron_reconciled`.
  on("gateway_start", (_event, ctx) => {
    shared.cron ??= ctx.getCron?.();
    return listJobs();
  });
}

function stayPresent(api) {
  const beat = () => {
    const versions = { version: api.runtime?.version, bridge: BRIDGE_VERSION };
    link.tell({ hook: "heartbeat", every: HEARTBEAT_SECONDS, ...versions }, { expendable: true });
  };
  let timer;
  api.registerService({
    id: "openclaw-web",
    start({ stateDir }) {
      clearTimeout(shared.leaving);
      link.backlog.open(join(stateDir, BACKLOG_FILE), api.logger);
      import("openclaw/plugin-sdk/plugin-runtime").then((sdk) => (shared.sdk = sdk), () => {});
      import("openclaw/plugin-sdk/approval-runtime").then((sdk) => (shared.approvals = sdk), () => {});
      beat();
      timer = setInterval(beat, HEARTBEAT_SECONDS * 1000).unref();
      link.hold(listJobs);
    },
    async stop() {
      clearInterval(timer);
      // A plugin that is only being reloaded must not look like a gateway that died.
      shared.leaving = setTimeout(() => link.release(), RELOAD_MS).unref();
      await link.ask({ hook: "stopping" });
      await link.backlog.save();
    },
  });
}

export default {
  id: "openclaw-web",
  name: "openclaw-web bridge",
  register(api) {
    const { url, token } = api.pluginConfig ?? {};
    if (!url || !token) return api.logger.warn("openclaw-web needs `url` and `token` in its plugin config");
    link.configure({ url, token }, api.logger);
    const on = (hook, handler, options) => {
      const unlessIncognito = (event, ctx = {}) => {
        if (hook === "before_prompt_build") runOf(ctx.runId, ctx.sessionKey);
        if (isIncognito(ctx.sessionKey ?? event.sessionKey) || runs.get(event.runId)?.hidden) return;
        return handler(event, ctx);
      };
      api.on(hook, unlessIncognito, options);
    };
    watchConversations(api, on);
    watchSends(on);
    watchJobs(on);
    offerProgress(api, link, isIncognito);
    stayPresent(api);
  },
};
