// The form of /status.json. Instants are milliseconds since the Unix epoch, rates are a second, and shares from 0 to 1.

export interface Status {
  version: string;
  started: number;
  now: number;
  health: Health;
  /** Null until the pipeline is planned. */
  run: Run | null;
  /** The oldest first. */
  checkpoints: Checkpoint[];
  /** The newest first. */
  deadLetters: DeadLetter[];
  payloads: "shown" | "need_token" | "withheld";
}

export interface Health {
  status: "starting" | "ok" | "warning" | "failing" | "stopping";
  problems: { operator: string; failing: boolean; message: string; since: string }[];
}

export interface Run {
  name: string;
  workers: number;
  /** Each comes after those that it reads. */
  operators: Operator[];
  tables: Table[];
  edges: Edge[];
  bottleneck: string | null;
  /** Whether some operator was in the middle of a batch for much of the last seconds. */
  atWork: boolean;
  recent: Flow;
  /** One for each second, the oldest first. */
  history: Flow[];
}

export interface Flow {
  read: number;
  written: number;
  backpressure: number;
  /** One sum for each unit. */
  lag: Lag[];
  /** In seconds. */
  eventLag: number | null;
}

export interface Lag {
  amount: number;
  /** A plural such as "bytes", or empty. */
  unit: string;
}

export interface Operator {
  name: string;
  type: string;
  role: "source" | "processor" | "sink";
  in: number;
  out: number;
  deadLettered: number;
  skipped: number;
  late: number;
  rate: number;
  rates: number[];
  busy: number;
  /** In memory. */
  stateBytes: number;
  stateDiskBytes: number;
  /** What waits in a sink's buffer. */
  buffer: { rows: number; bytes: number; limitBytes: number } | null;
  lag: Lag | null;
  progress: number | null;
  ended: boolean;
  watermark: number | null;
  splits: { active: number; slowest: string | null; idle: string[] } | null;
  /** The log that a database keeps for a source. */
  retainedLogBytes: number | null;
  /** Those of a source that follows a database, by name. */
  tables: TableProgress[];
}

export interface TableProgress {
  name: string;
  phase: "waiting" | "copying" | "following" | "skipped";
  copiedRows: number;
  estimatedRows: number | null;
  changes: number;
}

export interface Table {
  name: string;
  type: string;
  /** Null for one that is asked by key, or not read yet. */
  loaded: { rows: number; time: number } | null;
}

export interface Edge {
  from: string;
  to: string;
  /** A further stream, one table of a database, or the number of its tables. */
  stream: string | null;
  /** Null from a table. */
  rate: number | null;
}

export interface Checkpoint {
  epoch: number;
  time: number;
  seconds: number;
  cutSeconds: number;
  bytes: number;
}

export interface DeadLetter {
  id: string;
  time: number;
  operator: string;
  position: string;
  /** Null, as the payload is, for whoever may not see records. */
  error: string | null;
  payload: string | null;
  isBase64: boolean;
  truncated: boolean;
}
