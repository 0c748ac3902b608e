import * as fc from "fast-check";

// A fixed seed makes every run of a property-based test generate the same cases.
fc.configureGlobal({ seed: 1, numRuns: 100 });
