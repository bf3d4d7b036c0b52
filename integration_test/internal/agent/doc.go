// Package agent runs scripted A2A agents on the official SDKs, each in a
// process of its own so that a test can kill it in the middle of a call.
//
// The SDKs are named go-0.3, go-2, js-0.2, js-0.3 and js-1. An agent serves its
// card at the SDK's well-known path and, as far as the SDK has them, JSON-RPC at
// /rpc, HTTP+JSON under /rest and plaintext gRPC on a second port.
//
// The text of the user's message is the script:
//
//	ok                  task, working, the artifact "done", completed
//	fail <text>         task, working, failed with <text>
//	fail                task, working, failed with no status message
//	marked <class>      as fail, and the agent states the failure class itself
//	output-fail <text>  task, working, the artifact, failed with <text>
//	chunks              task, working with a message, two artifacts in four paced chunks, completed
//	hang                task, working, the artifact, then nothing until canceled
//	stuck               task, working, then nothing until canceled
//	answer <text>       task, working, the artifact <text> unless that is empty, completed
//	caught              as answer, with [ProviderError]
//	ask                 task, working, input required
//	throw <text>        the executor fails with <text> before any event
//	invalid             the same, with the SDK's invalid-params error
//	held <script>       <script>, which pauses after working until [Process.Release]
//	once <script>       <script> the first time a message id is seen, then ok
//	once <a> then <b>   the same, with the script <b> in place of ok
//
// Any other text is taken as ok. js/agent/script.js is the same language for
// the JavaScript agents.
//
// An agent refuses any call that has the credentials of [Stranger]. Any other
// Authorization header names a user, and go-2 and js-1 keep users' tasks apart.
package agent
