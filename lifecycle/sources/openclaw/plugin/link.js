// The connection to the service: records in order, and a socket that shows that the gateway is alive.

import { randomUUID } from "node:crypto";
import http from "node:http";
import https from "node:https";

import { Backlog } from "./backlog.js";

const PATIENCE_MS = 1000;
const RETRY_MS = 1000;
const REQUEST_MS = 15_000;
const PING_MS = 10_000;
const BATCH = { records: 200, bytes: 2 << 20 };
// A record may be the cause of these statuses, whether the service or a proxy gives them.
const REFUSALS = new Set([400, 403, 413, 422, 500]);
const TRIES = 3;
const RECONNECT = ". Run `openclaw-web connect openclaw` again.";
const HINTS = { 400: RECONNECT, 401: RECONNECT, 403: RECONNECT };

const later = (action, ms) => setTimeout(action, ms).unref();

export class Link {
  boot = randomUUID();
  backlog = new Backlog();
  #seq = 0;
  #sending = false;
  #fault = "";
  #late = 0; // the newest record whose answer did not come in time
  #socket;
  #onOpen;
  #url;
  #headers;
  #log;
  #client;
  #agent;

  configure({ url, token }, log) {
    const address = `${url.replace(/\/+$/, "")}/`;
    if (address !== this.#url) {
      this.#socket?.close(); // it reopens at the new address
      this.#client = address.startsWith("https:") ? https : http;
      // An agent of our own reuses its connection, and ignores the gateway's proxy settings.
      this.#agent = new this.#client.Agent({ keepAlive: true, timeout: 4000 });
    }
    this.#url = address;
    this.#headers = { authorization: `Bearer ${token}` };
    this.#log = log;
  }

  /** Queue a record. An `expendable` one is the first to go when the backlog is full. */
  tell(record, { expendable = false, settle } = {}) {
    const seq = ++this.#seq;
    const json = JSON.stringify({ seq, at: Date.now(), ...record }, wellFormed);
    this.backlog.add({ boot: this.boot, seq, json, expendable, settle });
    if (this.#sending) return;
    this.#sending = true;
    queueMicrotask(() => this.#drain());
  }

  /** Queue a record and wait for the service's answer to it: undefined if there is none, or none in time. */
  ask(record, { patience = PATIENCE_MS, ...options } = {}) {
    return new Promise((settle) => {
      this.tell(record, { ...options, settle });
      // After one late answer, nothing waits until the service has caught up.
      if (this.#fault || this.#hasInherited() || this.#late >= this.backlog.entries[0]?.seq) return settle();
      const seq = this.#seq;
      later(() => {
        this.#late = seq;
        settle();
      }, patience);
    });
  }

  /** Hold a socket open until `release`. The system closes it if we die, which is noticed sooner than silence. */
  hold(onOpen) {
    this.#onOpen = onOpen;
    this.#openSocket();
  }

  /** Close the socket and drop the backlog, because the plugin has been removed. */
  release() {
    this.#onOpen = undefined;
    this.#socket?.close();
    this.backlog.remove(this.backlog.entries);
  }

  #hasInherited() {
    return this.backlog.entries.length > 0 && this.backlog.entries[0].boot !== this.boot;
  }

  #openSocket() {
    // The socket announces a restart, which interrupts open turns. The earlier process's records may yet finish them.
    if (this.#socket || !this.#onOpen || this.#hasInherited() || !globalThis.WebSocket) return;
    const address = `${this.#url.replace(/^http/, "ws")}ws/v1/presence?boot=${this.boot}`;
    const socket = (this.#socket = new WebSocket(address, { headers: this.#headers }));
    const ping = setInterval(() => socket.readyState === WebSocket.OPEN && socket.send("."), PING_MS).unref();
    const reopen = () => {
      if (this.#socket !== socket) return;
      this.#socket = undefined;
      this.#openSocket();
    };
    socket.onopen = () => this.#onOpen?.();
    socket.onerror = socket.onclose = () => {
      clearInterval(ping);
      later(reopen, RETRY_MS);
    };
  }

  async #drain() {
    while (this.backlog.entries.length) {
      const slow = later(() => this.backlog.save(), PATIENCE_MS);
      try {
        await this.#deliver(this.#nextBatch());
      } catch (error) {
        // A reused connection may have closed just as we wrote to it. That is retried at once, and is no fault.
        if (error.stale) continue;
        if (this.#fault !== error.message) this.#log.warn(`openclaw-web is not taking events: ${error.message}`);
        this.#fault = error.message;
        this.backlog.save();
        for (const entry of this.backlog.entries) entry.settle?.();
        later(() => this.#drain(), RETRY_MS);
        return;
      } finally {
        clearTimeout(slow);
      }
      if (this.#fault) this.#log.info("openclaw-web is taking events again");
      this.#fault = "";
      this.#openSocket();
    }
    this.#sending = false;
  }

  /** The oldest records, as many as fit and are from one process. */
  #nextBatch() {
    const batch = [];
    let bytes = 0;
    for (const entry of this.backlog.entries.slice(0, BATCH.records)) {
      bytes += entry.bytes;
      if (batch.length && (bytes > BATCH.bytes || entry.boot !== batch[0].boot)) break;
      batch.push(entry);
    }
    return batch;
  }

  /** Send a batch. If it is refused for what it holds, send each half, so that only the record at fault is lost. */
  async #deliver(batch) {
    let answers = {};
    try {
      answers = await this.#post(batch[0].boot, batch);
    } catch (error) {
      if (!REFUSALS.has(error.status)) throw error;
      await this.#post(this.boot, []); // this throws too, unless the records are the cause
      if (batch.length > 1) {
        const half = batch.length >> 1;
        await this.#deliver(batch.slice(0, half));
        return this.#deliver(batch.slice(half));
      }
      batch[0].refusals = (batch[0].refusals ?? 0) + 1;
      if (batch[0].refusals < TRIES) throw error;
      this.#log.warn(`openclaw-web refused one event ${TRIES} times with HTTP ${error.status}, so it is dropped`);
    }
    this.backlog.remove(batch);
    for (const entry of batch) entry.settle?.(answers[entry.seq]);
  }

  #post(boot, batch) {
    return new Promise((resolve, reject) => {
      const headers = { ...this.#headers, "content-type": "application/json" };
      const options = { method: "POST", agent: this.#agent, headers, timeout: REQUEST_MS };
      const request = this.#client.request(`${this.#url}api/v1/openclaw/records`, options, async (response) => {
        try {
          const body = Buffer.concat(await response.toArray());
          const status = response.statusCode;
          if (status !== 200) throw Object.assign(new Error(`HTTP ${status}${HINTS[status] ?? ""}`), { status });
          resolve(JSON.parse(body).answers ?? {});
        } catch (error) {
          reject(error);
        }
      });
      request.on("timeout", () => request.destroy(new Error("no response")));
      request.on("error", (error) => {
        reject(Object.assign(error, { stale: request.reusedSocket && error.code === "ECONNRESET" }));
      });
      request.end(`{"boot":"${boot}","records":[${batch.map((entry) => entry.json).join(",")}]}`);
    });
  }
}

// Cutting text can split an emoji, and no database stores half of one, or a NUL.
function wellFormed(_key, value) {
  return typeof value === "string" ? value.toWellFormed().replaceAll("\0", "") : (value ?? undefined);
}
