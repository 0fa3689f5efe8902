// Projections on Lambda, and the reference application. It needs the DynamoDB emulator.
import "./namespaces.test.js";
import "./waking.test.js";
import "./read-model-items.test.js";
import "./wallets.test.js";
