package main

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// load is one call and its answer, in the ProtoJSON of A2A 1.0. A binding turns both into bytes.
type load struct {
	name      string
	operation operation
	params    string
	// answers has one entry, or the events of a stream.
	answers []string
	// pause precedes each event but the first, so that the proxy gets each in a read of its own, as it gets a model's tokens.
	pause time.Duration
	// hasFailure says that the proxy must add a class.
	hasFailure bool
}

const (
	kilobyte, megabyte = 1 << 10, 1 << 20
	tokenPause         = 2 * time.Millisecond

	// The ids of a send and of its task are replaced in each call, since a repeated id takes another path.
	messageID = "b6a1f3c8-52d7-4e09-8a4b-7c1d9e0f3a62"
	taskID    = "3f1c2a9e-7b64-4d05-9c1e-5a8b0d2f6e47"
	contextID = "8d2e4b70-1c3a-4f96-b5d8-0e7a9c6f2b13"

	ids       = `"contextId":"` + contextID + `"`
	timestamp = `"timestamp":"2026-01-15T10:30:00.123456Z"`
	question  = `{"text":"Summarise last quarter's invoices."}`
	userTurn  = `{"messageId":"` + messageID + `","role":"ROLE_USER","parts":[` + question + `]}`
	working   = `"status":{"state":"TASK_STATE_WORKING",` + timestamp + `}`
	completed = `"status":{"state":"TASK_STATE_COMPLETED",` + timestamp + `}`

	// No retry follows this failure, so that a call is one attempt with retry on too.
	spentQuota = `Error code: 429 - {'error': {'message': 'You exceeded your current quota, please check your plan and billing details.', ` +
		`'type': 'insufficient_quota', 'param': None, 'code': 'insufficient_quota'}}`
	line = `The invoices of the quarter are listed below, each with its customer, date and amount due.\n`
)

var (
	failed = failedStatus(spentQuota)

	smallAnswer = answerOfSize("A healthy answer, 1 KB", kilobyte)
	smallFailed = failureWith("A failure, 1 KB", spentQuota)
	smallPoll   = getOf("A poll, 1 KB", taskOfSize(working, kilobyte))
	answer64KB  = answerOfSize("A healthy answer, 64 KB", 64*kilobyte)
	answer300KB = answerOfSize("A healthy answer, 300 KB", 300*kilobyte)
	// These two are on either side of the default max_buffer.
	answer3MB = answerOfSize("A healthy answer, 3 MB", 3*megabyte)
	answer5MB = answerOfSize("A healthy answer, 5 MB", 5*megabyte)

	chunkBurst    = streamOf("200 chunks at once", 200, appendedChunk, 0)
	statusBurst   = streamOf("200 statuses at once", 200, statusChunk, 0)
	pacedChunks   = streamOf("200 chunks, paced", 200, appendedChunk, tokenPause)
	pacedStatuses = streamOf("200 statuses, paced", 200, statusChunk, tokenPause)

	traceback   = failureWith("A failure with a 20 KB traceback", "Traceback (most recent call last):\\n"+repeated(150, "", stackFrame)+"openai.RateLimitError: "+spentQuota)
	fileSend    = sendOf("A send with a 2 MB file", `{"raw":"`+randomBase64(2*megabyte)+`","mediaType":"application/pdf"}`)
	taskList    = load{name: "A list of 100 tasks, 10 failed", operation: list, params: `{}`, answers: []string{`{"tasks":[` + repeated(100, ",", listedTask) + `]}`}, hasFailure: true}
	longHistory = getOf("A get with 200 history messages", task(working, `"history":[`+repeated(200, ",", historyEntry)+`]`))
	largeCard   = load{name: "A card with 200 skills", operation: getCard, answers: []string{card(200)}}
)

func tableSend(rows int) load {
	return sendOf(fmt.Sprintf("A send with a table of %d rows", rows), table(rows))
}

func tableAnswer(rows int) load {
	answer := task(completed, `"artifacts":[{"artifactId":"table","parts":[`+table(rows)+`]}]`)
	return answerOf(fmt.Sprintf("An answer with a table of %d rows", rows), answer)
}

func toolCalls(count int) load {
	return streamOf(fmt.Sprintf("A stream of %d tool calls", count), count, func(number int) string {
		return statusUpdate(number, fmt.Sprintf(`{"data":{"name":"find_invoice","id":"call_%d","args":%s},"metadata":{"adk_type":"function_call"}}`, number, tableRow(number)))
	}, 0)
}

func manyArtifacts(count int) load {
	artifacts := repeated(count, ",", func(number int) string {
		return fmt.Sprintf(`{"artifactId":"section-%d","name":"Section %d","parts":[{"text":"%s"}]}`, number, number, prose(400))
	})
	return getOf(fmt.Sprintf("A poll with %d artifacts", count), task(working, `"artifacts":[`+artifacts+`]`))
}

// foreignFailure is not in ASCII, and no rule matches it.
func foreignFailure(kilobytes int) load {
	const sentence = "第三季度的发票已按客户和日期整理，其中两张的金额与订单不一致，请核对。"
	return failureWith(fmt.Sprintf("A failure in Chinese, %d KB", kilobytes), strings.Repeat(sentence, kilobytes*kilobyte/len(sentence)))
}

func answerOf(name, answer string) load {
	return load{name: name, operation: send, params: `{"message":` + userTurn + `}`, answers: []string{`{"task":` + answer + `}`}}
}

func answerOfSize(name string, size int) load { return answerOf(name, taskOfSize(completed, size)) }

func failureWith(name, text string) load {
	failure := answerOf(name, taskOfSize(failedStatus(text), kilobyte))
	failure.hasFailure = true
	return failure
}

// sendOf has a part beside its question. The answer has no history, which would repeat that part.
func sendOf(name, part string) load {
	sent := answerOf(name, task(completed, `"artifacts":[`+artifact(prose(600))+`]`))
	sent.params = strings.Replace(sent.params, question, question+","+part, 1)
	return sent
}

func getOf(name, answer string) load {
	return load{name: name, operation: get, params: `{"id":"` + taskID + `"}`, answers: []string{answer}}
}

func streamOf(name string, count int, eventAt func(number int) string, pause time.Duration) load {
	events := []string{submitted}
	for number := range count {
		events = append(events, eventAt(number))
	}
	events = append(events, `{"statusUpdate":{"taskId":"`+taskID+`",`+ids+`,`+completed+`}}`)
	return load{name: name, operation: stream, params: `{"message":` + userTurn + `}`, answers: events, pause: pause}
}

const submitted = `{"task":{"id":"` + taskID + `",` + ids + `,"status":{"state":"TASK_STATE_SUBMITTED"}}}`

func task(status, members string) string {
	return `{"id":"` + taskID + `",` + ids + `,` + status + `,` + members + `}`
}

// taskOfSize has about size bytes, unless its status alone has more.
func taskOfSize(status string, size int) string {
	withText := func(text string) string {
		return task(status, `"history":[`+userTurn+`],"artifacts":[`+artifact(text)+`]`)
	}
	return withText(prose(size - len(withText(""))))
}

func failedStatus(text string) string {
	return `"status":{"state":"TASK_STATE_FAILED","message":` + agentMessage(0, `{"text":"`+text+`"}`) + `,` + timestamp + `}`
}

func agentMessage(number int, part string) string {
	return fmt.Sprintf(`{"messageId":"c4e8a2d6-0b19-4735-9f6c-%012d","role":"ROLE_AGENT","parts":[%s]}`, number, part)
}

func prose(size int) string { return strings.Repeat(line, max(size, 0)/len(line)) }

func artifact(text string) string {
	return `{"artifactId":"5e9c7a31-d4f2-4b68-a0e3-1f8b6c2d9a75","parts":[{"text":"` + text + `"}]}`
}

// words differ in text and length from one event to the next, as a model's do.
func words(number int) string { return line[number%40:][:4+number%17] }

// appendedChunk streams an answer as parts of one artifact.
func appendedChunk(number int) string {
	return `{"artifactUpdate":{"taskId":"` + taskID + `",` + ids + `,"artifact":` + artifact(words(number)) + `,"append":true}}`
}

// statusChunk streams an answer as status messages, each with an id of its own.
func statusChunk(number int) string { return statusUpdate(number, `{"text":"`+words(number)+`"}`) }

func statusUpdate(number int, part string) string {
	return `{"statusUpdate":{"taskId":"` + taskID + `",` + ids + `,"status":{"state":"TASK_STATE_WORKING","message":` + agentMessage(number, part) + `,` + timestamp + `}}}`
}

func historyEntry(number int) string { return agentMessage(number, `{"text":"`+prose(200)+`"}`) }

func listedTask(number int) string {
	status := completed
	if number%10 == 0 {
		status = failed
	}
	return strings.Replace(taskOfSize(status, kilobyte), taskID, fmt.Sprintf("%s%04d", taskID[:len(taskID)-4], number), 1)
}

func stackFrame(number int) string {
	return fmt.Sprintf(`  File \"/app/.venv/lib/python3.12/site-packages/billing/step_%d.py\", line %d, in run\n    return await self._request(options)\n`, number, 100+7*number)
}

func table(rows int) string { return `{"data":{"rows":[` + repeated(rows, ",", tableRow) + `]}}` }

func tableRow(number int) string {
	return fmt.Sprintf(`{"invoice":"INV-%05d","customer":"Customer %d","amount":%d.5,"paid":%t,"tags":["q3","eu"]}`, number, number%97, 13*number, number%3 == 0)
}

func card(skills int) string {
	skill := func(number int) string {
		return fmt.Sprintf(`{"id":"skill-%d","name":"Skill %d","description":"%s","tags":["billing","reports"],"examples":["Summarise the invoices."]}`, number, number, prose(200))
	}
	return `{"name":"Billing","description":"It answers questions about invoices.","version":"1.0.0",` +
		`"supportedInterfaces":[{"url":"http://localhost:9999/","protocolBinding":"JSONRPC","protocolVersion":"1.0"}],"capabilities":{"streaming":true},` +
		`"defaultInputModes":["text/plain"],"defaultOutputModes":["text/plain"],"skills":[` + repeated(skills, ",", skill) + `]}`
}

func repeated(count int, separator string, itemAt func(number int) string) string {
	items := make([]string, count)
	for number := range items {
		items[number] = itemAt(number)
	}
	return strings.Join(items, separator)
}

func randomBase64(size int) string {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content) // It never fails.
	return base64.StdEncoding.EncodeToString(content)
}
