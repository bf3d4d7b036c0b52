package integration

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"
)

func basicAuthFor(t *testing.T, users ...string) string {
	hash, err := bcrypt.GenerateFromPassword([]byte("password"), bcrypt.MinCost)
	must(t, err)
	return "basic_auth {\n" + strings.Join(users, " "+string(hash)+"\n") + " " + string(hash) + "\n}\n"
}

func signedIn(url, user string) caller {
	return caller{url: url, headers: []string{
		"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":password")), "X-Api-Key", "key-of-" + user,
	}}
}

func TestANewRunIsItsSendersWhoeverPolls(t *testing.T) {
	t.Parallel()
	for name, lines := range map[string]string{"in memory": "", "sealed": fmt.Sprintf("secret %q", clusterSecret)} {
		t.Run(name, func(t *testing.T) {
			// The agents share their tasks, and Host tells which was called.
			agent := startTaskAgent(t)
			bobsUpstream := startMock(t, agent.serve)
			proxy := startCaddy(t, fmt.Sprintf(`:{$PORT} {
				log
				%s
				map {http.auth.user.id} {backend} {
					alice %s
					bob   %s
				}
				vars plan {header.X-Api-Key}
				header >X-Echo {header.X-Api-Key}
				log_append outer_key {header.X-Api-Key}
				a2a_failure {
					%s
				}
				route {
					log_append inner_key {header.X-Api-Key}
					reverse_proxy {backend} {
						header_up X-User {http.auth.user.id}
						header_up X-Plan {vars.plan}
						header_up X-Client {client_ip}
						header_up X-Upstream {upstream_hostport}
					}
				}
			}`, basicAuthFor(t, "alice", "bob"), agent.addr, bobsUpstream, recoverBlock(lines)))
			alice, bob := signedIn(proxy.URL, "alice"), signedIn(proxy.URL, "bob")
			bob.client = &http.Client{Transport: &http.Transport{DialContext: (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}).DialContext}}

			messageID, taskID := alice.submit(t)
			polls := 0
			for ticks, state := time.Tick(10*time.Millisecond), "TASK_STATE_WORKING"; isUnderWay(state); polls++ {
				<-ticks
				answer := bob.about(t, "GetTask", taskID)
				_, state = taskOfAnswer(answer)
				equal(t, "the header that Bob got", answer.Header.Get("X-Echo"), "key-of-bob")
			}
			runs := agent.started(messageID)
			equal(t, "runs", len(runs), 2)
			for _, run := range runs {
				var seen []string
				for _, name := range []string{"X-User", "X-Plan", "X-Api-Key", "X-Client", "X-Forwarded-For", "X-Upstream"} {
					seen = append(seen, run.Header.Get(name))
				}
				equal(t, "a run's identity", strings.Join(seen, " "), "alice key-of-alice key-of-alice 127.0.0.1 127.0.0.1 "+agent.addr)
			}
			bob.about(t, "CancelTask", taskID)
			awaitLog(t, proxy, `"user_id":"bob"`, `"operation":"cancel"`)
			equal(t, "Bob's log lines", len(proxy.Log.Find(`"user_id":"bob"`, `"inner_key":"key-of-bob"`, `"outer_key":"key-of-bob"`)), polls+1)
			equal(t, "those with Alice's key", len(proxy.Log.Find(`"user_id":"bob"`, "key-of-alice")), 0)
		})
	}
}

func TestNoRunStartsIfItsHandlersWantWhatWasNotSaved(t *testing.T) {
	t.Parallel()
	agent := startTaskAgent(t)
	caddyfile := func(headerUp string) string {
		return fmt.Sprintf(":{$PORT} {\n%s\na2a_failure {\n%s\n}\nreverse_proxy %s {\n%s\n}\n}", basicAuthFor(t, "alice", "bob"), recoverBlock(""), agent.addr, headerUp)
	}
	proxy := startCaddy(t, caddyfile(""))
	messageID, taskID := signedIn(proxy.URL, "alice").submit(t)
	must(t, proxy.Reload(testContext(t), caddyfile("header_up X-User {http.auth.user.id}")))
	bob := signedIn(proxy.URL, "bob")
	bob.client = &http.Client{Transport: new(http.Transport)} // A connection from before the reload is being closed.
	equal(t, "the end", bob.pollToEnd(t, taskID).outcome(), "transient")
	equal(t, "runs", len(agent.started(messageID)), 1)
}

// plantFormat1Send stores a send as the release with format 1 did.
func plantFormat1Send(t *testing.T, root, taskID, body string, headers []string) {
	header := map[string][][]byte{}
	for i := 0; i < len(headers); i += 2 {
		header[http.CanonicalHeaderKey(headers[i])] = [][]byte{[]byte(headers[i+1])}
	}
	now, key := time.Now().UTC(), fmt.Sprintf("a2a_failure/default/sends/%x", sha256.Sum256([]byte(taskID)))
	head, err := json.Marshal(map[string]any{"saved": now, "method": "POST", "host": []byte("agent"), "url": []byte("/"), "header": header, "attempts": 1})
	must(t, err)
	secret, err := hkdf.Key(sha256.New, []byte(clusterSecret), nil, "a2a_failure saved send 1", 32)
	must(t, err)
	block, err := aes.NewCipher(secret)
	must(t, err)
	sealer, err := cipher.NewGCMWithRandomNonce(block)
	must(t, err)
	record, err := json.Marshal(map[string]any{"version": 1, "saved": now, "sealed": sealer.Seal(nil, nil, []byte(string(head)+"\n"+body), []byte(key))})
	must(t, err)
	must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, key)), 0o700))
	must(t, os.WriteFile(filepath.Join(root, key), record, 0o600))
}

func TestASendOfFormat1RunsOnlyForItsSendersCredentials(t *testing.T) {
	t.Parallel()
	agent, root := startTaskAgent(t), t.TempDir()
	proxy := startCaddy(t, fmt.Sprintf(":{$PORT} {\n%s\na2a_failure {\n%s\n}\nreverse_proxy %s {\nheader_up X-User {http.auth.user.id}\n}\n}",
		basicAuthFor(t, "alice", "bob"), recoverBlock(fmt.Sprintf("storage file_system %q\nsecret %q", root, clusterSecret)), agent.addr))
	alice := signedIn(proxy.URL, "alice")
	messageID, taskID := caller{url: "http://" + agent.addr}.submit(t)
	plantFormat1Send(t, root, taskID, nonBlockingSend(messageID, "hello"), append(alice.headers, modernHeaders...)) // The store has yet to be opened.

	anotherKey, anotherQuery := signedIn(proxy.URL, "alice"), signedIn(proxy.URL+"/?team=2", "alice")
	anotherKey.headers[3] = "another"
	for range 10 {
		for _, other := range []caller{signedIn(proxy.URL, "bob"), anotherKey, anotherQuery} {
			_, state := taskOfAnswer(other.about(t, "GetTask", taskID))
			equal(t, "what another caller sees", state, "TASK_STATE_WORKING")
		}
	}
	equal(t, "runs for the others", len(agent.started(messageID)), 1)

	alice.headers = append(alice.headers, "Traceparent", "of-this-poll", "User-Agent", "a poller")
	equal(t, "the end", alice.pollToEnd(t, taskID).outcome(), "success")
	equal(t, "the new run's user", agent.started(messageID)[1].Header.Get("X-User"), "alice")
}

func TestOnlyACallerThatIsShownATaskChangesItsRecord(t *testing.T) {
	t.Parallel()
	agent, root := startTaskAgent(t), t.TempDir()
	proxy := startCaddy(t, site(recoverBlock(fmt.Sprintf("storage file_system %q", root)), agent.addr))
	owner, stranger := caller{url: proxy.URL}, caller{url: proxy.URL, headers: []string{"Stranger", "yes"}}
	continues := func(taskID string) string {
		return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":{"taskId":%q}}}`, taskID)
	}
	for _, madeUp := range []string{"a-task-that-does-not-exist", strings.Repeat("a", 15_000)} {
		contains(t, owner.post(t, continues(madeUp)).body, "-32602")
		contains(t, owner.about(t, "CancelTask", madeUp).body, "-32002")
	}
	equal(t, "records of made-up ids", storedItems(t, root), 0)

	messageID, taskID := owner.submit(t)
	intrudes := func() {
		for _, answer := range []reply{stranger.post(t, continues(taskID)), stranger.about(t, "GetTask", taskID), stranger.about(t, "CancelTask", taskID)} {
			equal(t, "the attempts that a stranger sees", answer.Header.Get("Failure-Attempts"), "")
		}
	}
	intrudes()
	owner.about(t, "GetTask", taskID)
	intrudes()
	end := owner.pollToEnd(t, taskID)
	equal(t, "the end", end.outcome()+" "+end.Header.Get("Failure-Attempts"), "success 2")
	intrudes()
	equal(t, "runs", len(agent.started(messageID)), 2)

	messageID, taskID = owner.submit(t)
	contains(t, owner.post(t, continues(taskID)).body, "-32602")
	equal(t, "the end of a task that its owner has continued", owner.pollToEnd(t, taskID).outcome(), "transient")
	equal(t, "its runs", len(agent.started(messageID)), 1)
}

func TestATaskWithAVeryLongIDIsNotRecovered(t *testing.T) {
	t.Parallel()
	root, id := t.TempDir(), strings.Repeat("a", 257)
	proxy := startCaddy(t, site(recoverBlock(fmt.Sprintf("storage file_system %q", root)), startMock(t, func(w http.ResponseWriter, r *http.Request) {
		fails(rateLimited)(turn{w, r, jsonRPC, true, id})
	})))
	method, path, body := jsonRPC.request("stream", "")
	equal(t, "the end", do(t, method, proxy.URL+path, body, modernHeaders...).outcome(), "transient")
	equal(t, "retries", metric(t, proxy, "retries_total"), 0)
	equal(t, "records", storedItems(t, root), 0)
}
