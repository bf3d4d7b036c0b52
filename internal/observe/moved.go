package observe

import "go.uber.org/zap"

// ConversationMoved records a conversation that goes on at an upstream which lacks its earlier turns.
func (o *Observer) ConversationMoved(contextID, from, to string) {
	movedConversations.WithLabelValues(o.agent).Inc()
	o.logger.Warn("moved a conversation whose upstream has gone",
		zap.String("context_id", shorten(contextID)), zap.String("from", from), zap.String("upstream", to))
}
