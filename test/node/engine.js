// What must hold on every engine. support.js picks the engine whose server is running.
import "./append.test.js";
import "./backups.test.js";
import "./dcb-es.test.js";
import "./erase.test.js";
import "./project.test.js";
import "./runner.test.js";
import "./read.test.js";
import "./registers.test.js";
import "./report.test.js";
import "./subscribe.test.js";
import "./transfer.test.js";
import "./docs.test.js";
import "./lifetime.test.js";
