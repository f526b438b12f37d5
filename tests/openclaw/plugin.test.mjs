// The plugin against a stand-in for OpenClaw's plugin API, and a real HTTP server in place of the service.

import assert from "node:assert/strict";
import { once } from "node:events";
import { appendFileSync, existsSync, mkdtempSync, readFileSync, rmSync, statSync } from "node:fs";
import http from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

const PLUGIN = new URL("../../lifecycle/sources/openclaw/plugin/index.js", import.meta.url);
const SESSION = "agent:main:discord:channel:1";
const CHAT = { channelId: "discord", accountId: "default", conversationId: "channel:1", sessionKey: SESSION };
const SHARED = Symbol.for("openclaw-web.bridge.2");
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
    config: (gateway.config ??= { channels: { discord: { token: "BOT TOKEN" } } }),
    logger: { warn: (line) => gateway.logged.push(line), info() {} },
    on: (name, handler, options) => (hooks[name] = Object.assign(handler, options)),
    agent: { events: { registerAgentEventSubscription: ({ handle }) => (hooks.stream = handle) } },
    registerCommand: (command) => (hooks.command = command.handler),
    registerTool: (tool) => (hooks.tool = tool),
    registerService: (service) => (hooks.service = service),
  };
  (await import(`${PLUGIN}?copy=${copies++}`)).default.register(api);
  return hooks;
}

/** Stands in for the presence socket, and notes how many records the service had when it was opened. */
function watchSockets(gateway) {
  gateway.sockets = [];
  globalThis.WebSocket = class {
    readyState = 0;
    constructor() {
      gateway.sockets.push(gateway.records.length);
    }
    close() {}
  };
}

async function start(t) {
  delete globalThis[SHARED];
  const gateway = { records: [], boots: [], logged: [], status: 200, answer: undefined };
  watchSockets(gateway);
  const server = http.createServer(async (request, response) => {
    const { boot, records } = JSON.parse(Buffer.concat(await request.toArray()));
    gateway.authorization = request.headers.authorization;
    if (gateway.status === "hang" || request.url.startsWith("/dead")) return;
    const status = gateway.refuse?.(records) || gateway.status;
    if (status === 200) gateway.records.push(...records);
    if (status === 200) gateway.boots.push(...records.map(() => boot));
    const answers = Object.fromEntries(records.map(({ seq }) => [seq, gateway.answer]));
    response.writeHead(status).end(JSON.stringify({ answers }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  gateway.url = `http://127.0.0.1:${server.address().port}`;
  gateway.hooks = await load(gateway.url, gateway);
  gateway.begin = (runId = "run", sessionKey = SESSION) =>
    gateway.hooks.before_prompt_build({ prompt: "PROMPT TEXT" }, { runId, sessionKey });
  gateway.emit = (stream, data, runId = "run") => gateway.hooks.stream({ runId, stream, data });
  const stateDir = mkdtempSync(join(tmpdir(), "bridge-"));
  t.after(() => rmSync(stateDir, { recursive: true, force: true, maxRetries: 3 }));
  gateway.file = join(stateDir, "openclaw-web-backlog.jsonl");
  gateway.stored = () => (existsSync(gateway.file) ? readFileSync(gateway.file, "utf8") : "");
  gateway.open = () => gateway.hooks.service.start({ stateDir });
  gateway.say = (content) => gateway.hooks.message_received({ content }, CHAT);
  // The old process does not get to stop. It is given a path on which the server never answers.
  gateway.restart = async () => {
    globalThis[SHARED].link.configure({ url: `${gateway.url}/dead`, token: "" }, { warn() {} });
    delete globalThis[SHARED];
    gateway.hooks = await load(gateway.url, gateway);
    gateway.open();
  };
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

for (const [end, isKept] of [
  [{ phase: "error", aborted: true }, false],
  [{ phase: "end", terminalReply: { disposition: "empty" } }, false],
  [{ phase: "end", terminalReply: { disposition: "visible" } }, true],
]) {
  test(`after ${JSON.stringify(end)}, an offer is ${isKept ? "kept" : "void"}`, async (t) => {
    const gateway = await start(t);
    await gateway.begin();
    gateway.answer = { offers: Array(8).fill("\nRECEIPT") };
    gateway.emit("assistant", { text: "Yes." });
    await gateway.sent();
    gateway.emit("lifecycle", end);
    const event = { payload: { text: "Text." }, kind: "final", runId: "run" };
    assert.equal(Boolean(await gateway.hooks.reply_payload_sending(event, CHAT)), isKept);
  });
}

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

test("a pairing request names its sender, and its code stays in the gateway", async (t) => {
  const gateway = await start(t);
  gateway.hooks.channel_pairing_requested({ channel: "discord", senderId: "5", code: "CODE", metadata: { name: "Eve" } });
  await until(() => gateway.records.length);
  const [{ hook, sender, sender_name }] = gateway.records;
  assert.deepEqual([hook, sender, sender_name], ["pairing", "5", "Eve"]);
  assert.ok(!JSON.stringify(gateway.records).includes("CODE"));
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

const texts = (records) => records.flatMap(({ text }) => text ?? []);

test("nothing is written to disk while the service keeps up", async (t) => {
  const gateway = await start(t);
  gateway.open();
  await gateway.begin();
  assert.equal(existsSync(gateway.file), false);
});

for (const status of [503, "hang"]) {
  test(`after ${status}, the next process sends the backlog first, and only then announces itself`, async (t) => {
    const gateway = await start(t);
    gateway.status = status;
    gateway.open();
    gateway.say("First");
    await until(() => gateway.stored().includes("First"));
    gateway.say("Second");
    await until(() => gateway.stored().includes("Second"));
    assert.equal(statSync(gateway.file).mode & 0o777, 0o600);
    assert.doesNotMatch(gateway.stored(), /ocw_secret/);
    appendFileSync(gateway.file, '{"boot":"cut short","rec');

    gateway.status = 503;
    await gateway.restart();
    gateway.say("Third");
    await until(() => gateway.stored().includes("Third"));
    await gateway.restart();
    gateway.say("Fourth");
    gateway.status = 200;
    assert.deepEqual(texts(await gateway.sent()), ["First", "Second", "Third", "Fourth"]);
    assert.equal(new Set(gateway.boots).size, 3);
    assert.deepEqual(gateway.sockets, [0, 5], "the socket of the second process was never opened");
    await until(() => !existsSync(gateway.file));
  });
}

test("the file stays within twice the backlog's size, and keeps the newest", async (t) => {
  const gateway = await start(t);
  gateway.status = 503;
  gateway.open();
  for (let number = 0; number < 120; number++) {
    gateway.say(`Number ${number} `.padEnd(400_000, "."));
    await globalThis[SHARED].link.backlog.save();
    assert.ok(statSync(gateway.file).size <= 32 << 20);
  }
  assert.ok(gateway.stored().includes("Number 119 ") && !gateway.stored().includes("Number 0 "));
  globalThis[SHARED].link.release();
  await until(() => !existsSync(gateway.file));
});

test("a disk that cannot be written to costs one line in the log", async (t) => {
  const gateway = await start(t);
  gateway.status = 503;
  gateway.hooks.service.start({ stateDir: join(gateway.file, "missing") });
  for (const text of ["First", "Second"]) {
    gateway.say(text);
    await globalThis[SHARED].link.backlog.save();
  }
  gateway.status = 200;
  assert.deepEqual(texts(await gateway.sent()), ["First", "Second"]);
  assert.equal(gateway.logged.filter((line) => line.includes("memory only")).length, 1);
});

for (const status of [413, 500]) {
  test(`a record that always gets HTTP ${status} is the only one lost`, async (t) => {
    const gateway = await start(t);
    gateway.refuse = (records) => texts(records).includes("Bad") && status;
    for (const text of ["One", "Two", "Bad", "Three"]) gateway.say(text);
    assert.deepEqual(texts(await gateway.sent()), ["One", "Two", "Three"]);
  });
}

test("a service that refuses everything loses nothing", async (t) => {
  const gateway = await start(t);
  let requests = 0;
  gateway.refuse = () => ++requests <= 8 && 500;
  gateway.say("Hello");
  assert.deepEqual(texts(await gateway.sent()), ["Hello"]);
});

test("a call is denied only when OpenClaw says so, whatever a command prints", async (t) => {
  const gateway = await start(t);
  await gateway.begin();
  const results = [
    [true, { status: "error", error: "exec denied: host=gateway security=deny" }],
    [true, { status: "failed", exitCode: null, aggregated: "Exec denied (gateway id=1, user-denied): ls" }],
    [true, { status: "blocked" }],
    [false, { status: "failed", exitCode: 1, aggregated: "Exec denied" }],
    [false, { status: "error", error: "ENOENT" }],
  ];
  for (const [, details] of results) gateway.emit("tool", { phase: "result", isError: true, result: { details } });
  const records = (await gateway.sent()).slice(1);
  assert.deepEqual(records.map(({ denied }) => Boolean(denied)), results.map(([denied]) => denied));
});

test("a Slack message carries the replyToMode that applies to it", async (t) => {
  const gateway = await start(t);
  const channels = { "team:T1:channel:C1": { replyToMode: "off" } };
  const grid = { channels, replyToModeByChatType: { direct: "first" } };
  gateway.config.channels.slack = { replyToMode: "all", accounts: { grid } };
  for (const conversationId of ["team:T1:channel:C1", "team:T1:channel:C2", "team:T1:user:U1"]) {
    gateway.hooks.message_received({ content: "" }, { ...CHAT, channelId: "slack", accountId: "grid", conversationId });
  }
  assert.deepEqual((await gateway.sent()).map(({ reply_mode }) => reply_mode), ["off", "all", "first"]);
});

test("the job list is sent when the scheduler starts", async (t) => {
  const gateway = await start(t);
  const list = async () => [{ id: "j", name: "Digest", schedule: { expr: "0 3 * * *" }, payload: { message: "TEXT" } }];
  await gateway.hooks.cron_reconciled({ enabled: true }, { getCron: () => ({ list }) });
  const tz = Intl.DateTimeFormat().resolvedOptions().timeZone;
  assert.deepEqual((await gateway.sent())[0].jobs, [{ id: "j", name: "Digest", cron: "0 3 * * *", tz }]);
});

test("calls have one fingerprint if all their arguments agree", async (t) => {
  const gateway = await start(t);
  await gateway.begin();
  for (const args of [{ path: "a", offset: 1 }, { offset: 1, path: "a" }, { path: "a", offset: 2 }, {}]) {
    gateway.emit("tool", { phase: "start", name: "read", toolCallId: "c", args });
  }
  const calls = () => gateway.records.filter((record) => record.hook === "tool");
  await until(() => calls().length === 4);
  const [first, reordered, other, none] = calls().map((record) => record.fingerprint);
  assert.deepEqual([first === reordered, first === other, none], [true, false, undefined]);
});

test("the progress tool sends none of the model's arguments, and nothing when incognito", async (t) => {
  const gateway = await start(t);
  gateway.answer = { text: "Busy." };
  const call = async (sessionKey) => (await gateway.hooks.tool({ sessionKey }).execute("c", { channel: "2" })).content;
  assert.match((await call("agent:main:dashboard:incognito-1"))[0].text, /^No progress report/);
  assert.equal((await call(SESSION))[0].text, "Busy.");
  const sent = gateway.records.filter((record) => record.hook === "progress_tool");
  assert.deepEqual(sent.map(({ seq, at, ...rest }) => rest), [{ hook: "progress_tool", session: SESSION }]);
});
