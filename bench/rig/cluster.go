package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Cluster is three nats-server processes on loopback that sync every write. Clients and routes pass through relays.
type Cluster struct {
	Nodes [3]*Node
}

// Node is one server of a Cluster.
type Node struct {
	*Process
	// Store is the folder of its streams.
	Store           string
	Clients, Routes *Relay

	program, config, log string
}

// StartCluster does not wait for the nodes. program comes from BuildNATS. stores holds their streams, and folder all else.
func StartCluster(program, folder, stores string) (c *Cluster, err error) {
	c = new(Cluster)
	var routes []string
	for i := range c.Nodes {
		name := fmt.Sprint("nats", i)
		node := &Node{program: program, Store: filepath.Join(stores, name), config: filepath.Join(folder, name+".conf"), log: filepath.Join(folder, name+".log")}
		if node.Clients, err = relayToFreePort(); err != nil {
			return nil, err
		}
		if node.Routes, err = relayToFreePort(); err != nil {
			return nil, err
		}
		c.Nodes[i], routes = node, append(routes, "nats://"+loopbackAddress(node.Routes.Port))
	}
	for i, node := range c.Nodes {
		config := fmt.Sprintf(`server_name: nats%d
listen: 127.0.0.1:%d
client_advertise: 127.0.0.1:%d
jetstream { store_dir: %q, sync_interval: always, max_file_store: 1TB }
cluster { name: rig, listen: 127.0.0.1:%d, advertise: 127.0.0.1:%d, routes: [%s] }
`, i, node.Clients.Target.Load(), node.Clients.Port, node.Store, node.Routes.Target.Load(), node.Routes.Port, strings.Join(routes, ", "))
		if err := os.WriteFile(node.config, []byte(config), 0o600); err != nil {
			return nil, err
		}
		if err := node.Start(); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func relayToFreePort() (*Relay, error) {
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	return StartRelay(port)
}

// Start starts the node again once it has exited.
func (n *Node) Start() (err error) {
	n.Process, err = StartProcess(Command(n.program, "--config", n.config), n.log)
	return err
}

// URL names all nodes.
func (c *Cluster) URL() string {
	var urls []string
	for _, node := range c.Nodes {
		urls = append(urls, "nats://"+loopbackAddress(node.Clients.Port))
	}
	return strings.Join(urls, ",")
}

// Stop kills the nodes.
func (c *Cluster) Stop() {
	for _, node := range c.Nodes {
		node.Kill()
		node.Clients.Stop()
		node.Routes.Stop()
	}
}
