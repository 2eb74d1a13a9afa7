// Plays FrozenLake to the goal, then branches from the second state into a hole. See docs/other-languages.md.
package main

//go:generate protoc -I ../../../proto --go_out=. --go_opt=module=example.com/play,Menvwire/v1/envwire.proto=example.com/play/envwirev1 --go-grpc_out=. --go-grpc_opt=module=example.com/play,Menvwire/v1/envwire.proto=example.com/play/envwirev1 envwire/v1/envwire.proto

import (
	"context"
	"fmt"
	"log"
	"math"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"

	pb "example.com/play/envwirev1"
)

func main() {
	address := "localhost:50051"
	if len(os.Args) > 1 {
		address = os.Args[1]
	}
	connection := connect(address, os.Getenv("ENVWIRE_TLS_CA"))
	defer connection.Close()
	client := pb.NewEnvironmentServiceClient(connection)

	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	if token := os.Getenv("ENVWIRE_TOKEN"); token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}

	state := must(client.Reset(ctx, &pb.ResetRequest{Environment: "gymnasium/FrozenLake-v1", Seed: 1})).State
	fmt.Println(state.Observation.Text)
	states := play(ctx, client, "main", state, "down", "down", "right", "right", "down", "right")
	play(ctx, client, "branch", states[0], "right")
}

func connect(address, authority string) *grpc.ClientConn {
	security := grpc.WithInsecure()
	if authority != "" {
		security = grpc.WithTransportCredentials(must(credentials.NewClientTLSFromFile(authority, "")))
	}
	anySize := grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32))
	return must(grpc.Dial(address, security, grpc.WithNoProxy(), anySize))
}

// play takes the actions in turn, and gives the state after each. state stays as it was.
func play(ctx context.Context, client pb.EnvironmentServiceClient, label string, state *pb.State, actions ...string) []*pb.State {
	var states []*pb.State
	for _, text := range actions {
		result := must(client.Step(ctx, &pb.StepRequest{State: state, Action: &pb.Action{Text: text}}))
		reward := 0.0
		for _, signal := range result.Rewards.GetSignals() {
			reward += signal.GetReward() * signal.Weight
		}
		state = result.NextState
		fmt.Printf("%s step %d: %s, reward %g, done %t\n", label, state.Step, text, reward, result.Terminated || result.Truncated)
		states = append(states, state)
	}
	return states
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
