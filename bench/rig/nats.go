package rig

import (
	"errors"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// StartNATS runs a nats-server with JetStream in this process, on a loopback port. The caller shuts it down.
func StartNATS(folder string) (*server.Server, error) {
	nats, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: folder, JetStreamMaxStore: 1 << 50, NoSigs: true, NoLog: true,
	})
	if err != nil {
		return nil, err
	}
	if nats.Start(); !nats.ReadyForConnections(time.Minute) {
		return nil, errors.New("nats-server did not become ready")
	}
	return nats, nil
}
