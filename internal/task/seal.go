package task

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/json"
	"net/http"
	"time"
)

type sendRecord struct {
	Version int `json:"version"`
	// Saved lets a sweep delete the record without the secret.
	Saved time.Time `json:"saved"`
	// Sealed is a nonce, and then the encryption of a sendHead, a newline and the body.
	Sealed []byte `json:"sealed"`
}

// sendHead has bytes where HTTP allows text that is not UTF-8, which a JSON string would alter.
type sendHead struct {
	Saved    time.Time           `json:"saved"`
	Method   string              `json:"method"`
	Host     []byte              `json:"host"`
	URL      []byte              `json:"url"`
	Header   map[string][][]byte `json:"header"`
	Attempts int                 `json:"attempts"`
	Sender   []byte              `json:"sender,omitempty"`
	Upstream string              `json:"upstream,omitempty"`
}

func newSealer(secret string) (cipher.AEAD, error) {
	key, err := hkdf.Key(sha256.New, []byte(secret), nil, "a2a_failure saved send 1", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// seal binds the record to its storage key, so that it cannot be moved to another task.
func seal(sealer cipher.AEAD, key string, send Send, now time.Time) ([]byte, error) {
	head := sendHead{now, send.Method, []byte(send.Host), []byte(send.URL), map[string][][]byte{}, send.Attempts, send.Sender, send.Upstream}
	for name, values := range send.Header {
		head.Header[name] = nil
		for _, value := range values {
			head.Header[name] = append(head.Header[name], []byte(value))
		}
	}
	plain, err := json.Marshal(head)
	if err != nil {
		return nil, err
	}
	plain = append(append(plain, '\n'), send.Body...)
	return json.Marshal(sendRecord{formatVersion, now, sealer.Seal(nil, nil, plain, []byte(key))}) //nolint:gosec // This AEAD draws a random nonce itself.
}

func unseal(sealer cipher.AEAD, key string, data []byte) (send *Send, saved time.Time, err error) {
	record, err := decodeSend(data)
	if err != nil {
		return nil, saved, err
	}
	plain, err := sealer.Open(nil, nil, record.Sealed, []byte(key))
	if err != nil {
		return nil, saved, errOtherSecret
	}
	var head sendHead
	line, body, found := bytes.Cut(plain, []byte{'\n'})
	if !found || json.Unmarshal(line, &head) != nil {
		return nil, saved, errDamaged
	}
	send = &Send{head.Method, string(head.Host), string(head.URL), http.Header{}, body, head.Attempts, head.Sender, head.Upstream}
	for name, values := range head.Header {
		send.Header[name] = nil
		for _, value := range values {
			send.Header[name] = append(send.Header[name], string(value))
		}
	}
	return send, head.Saved, nil
}

func decodeSend(data []byte) (sendRecord, error) {
	record, err := decodeRecord[sendRecord](data)
	if err == nil && (record.Saved.IsZero() || len(record.Sealed) == 0) {
		err = errDamaged
	}
	return record, err
}
