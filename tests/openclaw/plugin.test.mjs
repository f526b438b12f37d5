// The plugin against a stand-in for OpenClaw's plugin API, and a real HTTP server in place of the service.

import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

const PLUGIN = new URL("../../lifecycle/sources/openclaw/plugin/index.js", import.meta.url);
const SESSION = "agent:main:discord:channel:1";
const CHAT = { channelId: "discord", accountId: "default", conversationId: "channel:1", sessionKey: SESSION };
let copies = 0;

async function until(condition) {
  for (let tries = 0; !condition(); tries++) {
    assert.ok(tries < 3000, "it never happened");
    await sleep(10);
  }
}

async function load(url, gateway) {
  const hooks = {};
  const api = {
    pluginConfig: { url, token: "ocw_secret" },
    config: { channels: { discord: { token: "BOT TOKEN" } } },
    logger: { warn: (line) => gateway.logged.push(line), info() {} },
    on: (name, handler, options) => (hooks[name] = Object.assign(handler, options)),
    agent: { events: { registerAgentEventSubscription: ({ handle }) => (hooks.stream = handle) } },
    registerService: (service) => (hooks.service = service),
  };
  (await import(`${PLUGIN}?copy=${copies++}`)).default.register(api);
  return hooks;
}

async function start(t) {
  delete globalThis[Symbol.for("openclaw-web.bridge.1")];
  const gateway = { records: [], logged: [], status: 200, answer: undefined };
  const server = http.createServer(async (request, response) => {
    const { records } = JSON.parse(Buffer.concat(await request.toArray()));
    gateway.authorization = request.headers.authorization;
    if (gateway.status === "hang") return;
    if (gateway.status === 200) gateway.records.push(...records);
    const answers = Object.fromEntries(records.map(({ seq }) => [seq, gateway.answer]));
    response.writeHead(gateway.status).end(JSON.stringify({ answers }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  gateway.url = `http://127.0.0.1:${server.address().port}`;
  gateway.hooks = await load(gateway.url, gateway);
  gateway.begin = (runId = "run", sessionKey = SESSION) =>
    gateway.hooks.before_prompt_build({ prompt: "PROMPT TEXT" }, { runId, sessionKey });
  gateway.emit = (stream, data, runId = "run") => gateway.hooks.stream({ runId, stream, data });
  gateway.sent = async () => {
    await gateway.hooks.service.stop();
    await until(() => gateway.records.at(-1)?.hook === "stopping");
    return gateway.records.slice(0, -1);
  };
  return gateway;
}

test("it applies the service's answers", async (t) => {
  const gateway = await start(t);
  const { hooks } = gateway;
  gateway.answer = { note: "NOTE", append: "\nRECEIPT", cancel: true };
  assert.deepEqual(await gateway.begin(), { prependContext: "NOTE" });
  const reply = await hooks.reply_payload_sending({ payload: { text: "Yes.", replyToId: "7" }, runId: "run" }, CHAT);
  assert.deepEqual(reply, { payload: { text: "Yes.\nRECEIPT", replyToId: "7" } });
  assert.equal((await hooks.message_sending({ content: "Sorry" }, { channelId: "discord" })).cancel, true);
  assert.equal(await hooks.message_sending({ content: "Yes." }, CHAT), undefined, "a reply is never touched here");
  assert.equal(gateway.authorization, "Bearer ocw_secret");
});

test("a receipt that was offered during the answer is applied to it without waiting, once", async (t) => {
  const gateway = await start(t);
  const send = (payload) => gateway.hooks.reply_payload_sending({ payload, kind: "final", runId: "run" }, CHAT);
  await gateway.begin();
  gateway.answer = { offers: Array(8).fill("\nRECEIPT") };
  gateway.emit("assistant", { text: "Yes." });
  await gateway.sent();
  gateway.status = 503;
  assert.equal(await send({ text: "It failed.", isError: true }), undefined);
  assert.deepEqual(await send({ text: "Yes." }), { payload: { text: "Yes.\nRECEIPT" } });
  assert.equal(await send({ text: "And more." }), undefined);
});

test("an offer is void once there is more work to count", async (t) => {
  const gateway = await start(t);
  await gateway.begin();
  gateway.answer = { offers: Array(8).fill("\nRECEIPT") };
  gateway.emit("assistant", { text: "First" });
  await gateway.sent();
  gateway.status = 503;
  gateway.emit("thinking", {});
  const event = { payload: { text: "Yes." }, kind: "final", runId: "run" };
  assert.equal(await gateway.hooks.reply_payload_sending(event, CHAT), undefined);
});

test("it uses no hook that can block the agent, and sees sends after other plugins", async (t) => {
  const { hooks } = await start(t);
  for (const name of ["before_tool_call", "before_agent_run", "before_dispatch", "reply_dispatch"]) {
    assert.equal(hooks[name], undefined);
  }
  assert.ok(hooks.reply_payload_sending.priority < 0 && hooks.message_sending.priority < 0);
});

test("output, prompts, thoughts, file contents and the config stay in the gateway", async (t) => {
  const gateway = await start(t);
  await gateway.begin();
  gateway.emit("thinking", { text: "THOUGHT TEXT" });
  gateway.emit("tool", { phase: "start", name: "write", toolCallId: "1", args: { path: "a.txt", content: "BODY TEXT" } });
  gateway.emit("tool", { phase: "update", partialResult: "OUTPUT TEXT" });
  gateway.emit("command_output", { output: "OUTPUT TEXT" });
  const result = { content: [{ text: "OUTPUT TEXT" }], details: { exitCode: 2, aggregated: "OUTPUT TEXT" } };
  gateway.emit("tool", { phase: "result", name: "exec", toolCallId: "1", result, toolErrorSummary: "OUTPUT TEXT" });
  const job = { id: "j", payload: { kind: "command", message: "PROMPT TEXT" } };
  gateway.hooks.cron_changed({ action: "finished", job, summary: "OUTPUT TEXT" }, { config: { token: "BOT TOKEN" } });
  gateway.hooks.message_received({ content: "Hello" }, CHAT);
  const records = await gateway.sent();
  assert.deepEqual(records.map(({ hook }) => hook), ["prompt", "pulse", "tool", "tool", "job", "received"]);
  assert.deepEqual([records[2].args, records[3].exit_code], [{ path: "a.txt" }, 2]);
  assert.doesNotMatch(JSON.stringify(records), /TEXT|TOKEN/);
});

test("nothing leaves an incognito conversation, its sub-agents, or a run of unknown origin", async (t) => {
  const gateway = await start(t);
  const { hooks } = gateway;
  const sessionKey = "agent:main:dashboard:incognito-1";
  gateway.emit("tool", { phase: "start", name: "SECRET" }, "hidden");
  hooks.message_received({ content: "SECRET" }, { ...CHAT, sessionKey });
  await gateway.begin("hidden", sessionKey);
  gateway.emit("tool", { phase: "start", name: "SECRET" }, "hidden");
  hooks.subagent_spawned({ childSessionKey: "agent:main:subagent:1", label: "SECRET" }, { requesterSessionKey: sessionKey });
  await gateway.begin("child", "agent:main:subagent:1");
  await hooks.message_sending({ to: "channel:1", content: "SECRET" }, CHAT);
  hooks.message_sent({ to: "channel:1", content: "SECRET", runId: "hidden" }, CHAT);
  gateway.emit("lifecycle", { phase: "end", terminalReply: { text: "SECRET" } }, "child");
  hooks.subagent_ended({ targetSessionKey: "agent:main:subagent:1", error: "SECRET" });
  await hooks.reply_payload_sending({ payload: { text: "SECRET" } }, { ...CHAT, sessionKey });
  hooks.session_end({ sessionKey });
  const records = await gateway.sent();
  assert.deepEqual(records.map(({ hook, text }) => [hook, text]), [["sending", undefined]]);
});

test("copies of the module share their runs and their order", async (t) => {
  const gateway = await start(t);
  const other = await load(gateway.url, gateway);
  await other.before_prompt_build({ prompt: "" }, { runId: "run", sessionKey: SESSION });
  gateway.emit("tool", { phase: "start", name: "read" });
  assert.deepEqual((await gateway.sent()).map(({ seq, hook }) => [seq, hook]), [[1, "prompt"], [2, "tool"]]);
});

test("a stream of tokens is one record, and its text stands in for a missing final", async (t) => {
  const gateway = await start(t);
  await gateway.begin();
  for (const stream of ["thinking", "assistant"]) {
    for (let token = 0; token < 100; token++) gateway.emit(stream, { text: `${stream} ${token}` });
  }
  gateway.emit("lifecycle", { phase: "end", terminalReply: { disposition: "empty" } });
  const records = (await gateway.sent()).slice(1);
  assert.deepEqual(records.map(({ stream, text }) => stream ?? text), ["thinking", "assistant", "assistant 99"]);
});

test("a service that hangs costs one wait, and changes nothing", async (t) => {
  const gateway = await start(t);
  gateway.status = "hang";
  assert.equal(await gateway.begin(), undefined);
  let done = false;
  gateway.begin().then(() => (done = true));
  await sleep(0);
  assert.ok(done, "it waited again");
});

for (const status of [503, 401]) {
  test(`after HTTP ${status} the backlog is resent in order, with one line in the log`, async (t) => {
    const gateway = await start(t);
    gateway.status = status;
    assert.equal(await gateway.begin(), undefined);
    for (let call = 0; call < 500; call++) gateway.emit("tool", { phase: "start", toolCallId: call });
    await until(() => gateway.logged.length);
    gateway.status = 200;
    assert.deepEqual((await gateway.sent()).map(({ seq }) => seq), Array.from({ length: 501 }, (_, index) => index + 1));
    assert.equal(gateway.logged.length, 1);
    assert.doesNotMatch(gateway.logged[0], /ocw_secret/);
  });
}

test("a full backlog gives up tool calls before requests and answers", async (t) => {
  const gateway = await start(t);
  gateway.status = 503;
  await gateway.begin();
  gateway.hooks.message_received({ content: "Hello" }, CHAT);
  for (let call = 0; call < 12_000; call++) gateway.emit("tool", { phase: "start", toolCallId: call });
  gateway.status = 200;
  const records = await gateway.sent();
  assert.ok(records.length <= 10_000);
  assert.deepEqual([records[0].hook, records[1].hook, records.at(-1).call], ["prompt", "received", 11_999]);
});

test("the job list is sent when the scheduler starts", async (t) => {
  const gateway = await start(t);
  const list = async () => [{ id: "j", name: "Digest", schedule: { expr: "0 3 * * *" }, payload: { message: "TEXT" } }];
  await gateway.hooks.cron_reconciled({ enabled: true }, { getCron: () => ({ list }) });
  const tz = Intl.DateTimeFormat().resolvedOptions().timeZone;
  assert.deepEqual((await gateway.sent())[0].jobs, [{ id: "j", name: "Digest", cron: "0 3 * * *", tz }]);
});
