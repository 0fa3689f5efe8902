// What does not depend on the engine.
import "./applications.test.js";
import "./bundle.test.js";
import "./commonjs.test.js";
import "./decide.test.js";
import "./examples.test.js";
import "./files.test.js";
import "./given.test.js";
import "./input.test.js";
import "./install.test.js";
import "./json.test.js";
import "./loading.test.js";
import "./match.test.js";
import "./schemas.test.js";
import "./threads.test.js";
import "./tracing.test.js";
