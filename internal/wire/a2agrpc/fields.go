package a2agrpc

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
)

// Field numbers that 0.3 and 1.0 share.
const (
	responseTask, responseMessage, responseStatusUpdate, responseArtifactUpdate = 1, 2, 3, 4

	parentID, parentStatus                   = 1, 3 // in a task and in a status event
	taskArtifacts, taskHistory, taskMetadata = 4, 5, 6
	statusState, statusMessageField          = 1, 2

	messageID, messageTaskID, messageRole, messageParts, messageMetadata, messageExtensions = 1, 3, 4, 5, 6, 7

	parentContextID, eventFinal                = 2, 4 // final is 0.3's alone
	eventArtifact, eventAppend, eventLastChunk = 3, 4, 5
	artifactEventMetadata                      = 6
	artifactID, requestTenant                  = 1, 1 // the tenant is 1.0's alone

	messageContextID, messageReferences = 2, 8
	statusTime, timeSeconds, timeNanos  = 3, 1, 2

	listConfigsTask, listedConfigs  = 1, 1
	configName, createdConfig       = 1, 3 // in 0.3
	configReceiver, receiverURL     = 2, 2 // in 0.3
	configTaskID, listConfigsTenant = 3, 4 // in 1.0
	configURL                       = 4    // in 1.0

	partText       = 1
	dataPartStruct = 1 // in 0.3
	configPush     = 2
	configHistory  = 3
	configWaiting  = 4 // blocking in 0.3, and return_immediately in 1.0
)

// versionFields holds the field numbers that differ between the versions.
type versionFields struct {
	requestMessage, requestConfig, requestTask            protowire.Number
	listContext                                           protowire.Number
	eventMetadata, partData, partMetadata                 protowire.Number
	artifactParts, artifactMetadata, requestHistory       protowire.Number
	artifactName, artifactDescription, artifactExtensions protowire.Number
}

func numbersOf(version a2a.Version) versionFields {
	if version == a2a.V10 {
		return versionFields{
			listContext: 2, requestMessage: 2, requestConfig: 3, requestTask: 2, requestHistory: 3, eventMetadata: 4, partData: 4, partMetadata: 5,
			artifactName: 2, artifactDescription: 3, artifactParts: 4, artifactMetadata: 5, artifactExtensions: 6,
		}
	}
	return versionFields{
		listContext: 1, requestMessage: 1, requestConfig: 2, requestTask: 1, requestHistory: 2, eventMetadata: 5, partData: 3, partMetadata: 4,
		artifactName: 3, artifactDescription: 4, artifactParts: 5, artifactMetadata: 6, artifactExtensions: 7,
	}
}
