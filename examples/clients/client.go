// A stdio MCP client that cannot freeze. Usage: go run client.go CMD…
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	timeout      = 5 * time.Second
	maxLineBytes = 32 << 20
)

type object = map[string]any

type tail struct{ last atomic.Value }

func (t *tail) Write(chunk []byte) (int, error) {
	text, _ := t.last.Load().(string)
	text += string(chunk)
	t.last.Store(text[max(0, len(text)-2000):])
	return len(chunk), nil
}

type Server struct {
	cmd     *exec.Cmd
	stdin   *os.File
	tail    tail
	lastID  atomic.Int64
	pending sync.Map // From an id to its chan object.
	exited  chan struct{}
	gone    chan struct{}
}

func Start(command ...string) (*Server, error) {
	s := &Server{exited: make(chan struct{}), gone: make(chan struct{})}
	// Pipes of our own, because those of exec.Cmd offer no deadline and are closed by Wait.
	theirStdin, stdin, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirStdin.Close()
	stdout, theirStdout, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirStdout.Close()
	s.cmd, s.stdin = exec.Command(command[0], command[1:]...), stdin
	s.cmd.Stdin, s.cmd.Stdout, s.cmd.Stderr = theirStdin, theirStdout, &s.tail
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	s.cmd.WaitDelay = time.Second // A grandchild may hold stderr open.
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		s.cmd.Wait()
		syscall.Kill(-s.cmd.Process.Pid, syscall.SIGKILL) // Or it may hold stdout.
		close(s.exited)
	}()
	go s.read(stdout)
	return s, nil
}

func (s *Server) read(stdout *os.File) {
	defer stdout.Close()
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, maxLineBytes) // The default is 64 KB.
	for lines.Scan() {
		var message object
		if json.Unmarshal(lines.Bytes(), &message) != nil || message["method"] != nil {
			continue
		}
		id, _ := message["id"].(float64)
		if reply, ok := s.pending.LoadAndDelete(int64(id)); ok {
			reply.(chan object) <- message
		}
	}
	s.awaitExit(time.Second) // The last words may be on their way.
	close(s.gone)
}

func (s *Server) Send(message object) error {
	message["jsonrpc"] = "2.0"
	s.stdin.SetWriteDeadline(time.Now().Add(timeout))
	if err := json.NewEncoder(s.stdin).Encode(message); err != nil {
		s.stdin.Close() // Half a line may have gone out.
		s.awaitExit(time.Second)
		return fmt.Errorf("%w. Its last output: %q", err, s.tail.last.Load())
	}
	return nil
}

func (s *Server) Request(method string, params object) (object, error) {
	id, reply := s.lastID.Add(1), make(chan object, 1)
	s.pending.Store(id, reply)
	defer s.pending.Delete(id)
	if err := s.Send(object{"id": id, "method": method, "params": params}); err != nil {
		return nil, err
	}
	select {
	case message := <-reply:
		return message, nil
	case <-s.gone:
		return nil, fmt.Errorf("the server is gone. Its last output: %q", s.tail.last.Load())
	case <-time.After(timeout):
		return nil, fmt.Errorf("%s: no reply in time", method)
	}
}

func (s *Server) awaitExit(patience time.Duration) bool {
	select {
	case <-s.exited:
		return true
	case <-time.After(patience):
		return false
	}
}

func (s *Server) Close() {
	s.stdin.Close()
	for _, stop := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		if !s.awaitExit(2 * time.Second) {
			syscall.Kill(-s.cmd.Process.Pid, stop)
		}
	}
}

func run() error {
	server, err := Start(os.Args[1:]...)
	if err != nil {
		return err
	}
	defer server.Close()
	me := object{"name": "example", "version": "1"}
	opening := object{"protocolVersion": "2025-11-25", "capabilities": object{}, "clientInfo": me}
	if _, err := server.Request("initialize", opening); err != nil {
		return err
	}
	if err := server.Send(object{"method": "notifications/initialized"}); err != nil {
		return err
	}
	for _, text := range []string{"one", "two", "three"} {
		call := object{"name": "echo", "arguments": object{"text": text}}
		if reply, err := server.Request("tools/call", call); err != nil {
			fmt.Fprintln(os.Stderr, err)
		} else {
			fmt.Printf("%.100s\n", fmt.Sprint(reply))
		}
	}
	return nil
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
