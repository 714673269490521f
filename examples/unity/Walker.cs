// One agent of the scene in docs/unity-steps.md. It has not been compiled or run in Unity.
using Unity.MLAgents;
using Unity.MLAgents.Actuators;
using Unity.MLAgents.Sensors;
using UnityEngine;

public class Walker : Agent
{
    const int Left = 0, Stay = 1, Right = 2;
    const int LastCell = Corridor.Length - 1;

    public Transform goal;
    public Walker partner;

    public int Cell => Mathf.RoundToInt(transform.localPosition.x);
    public int ToGoal => Mathf.RoundToInt(goal.localPosition.x) - Cell;

    public override void OnEpisodeBegin()
    {
        // Decide in the same batch as the last episode's terminal step. Otherwise Unity runs the
        // model on that step alone, and starts this episode from the memory that comes out.
        RequestDecision();
    }

    public override void CollectObservations(VectorSensor sensor)
    {
        // Networks learn best from numbers in [-1, 1].
        sensor.AddObservation((float)ToGoal / LastCell);
        sensor.AddObservation((float)partner.ToGoal / LastCell);
    }

    public override void WriteDiscreteActionMask(IDiscreteActionMask mask)
    {
        mask.SetActionEnabled(0, Left, Cell > 0);
        mask.SetActionEnabled(0, Right, Cell < LastCell);
    }

    public override void OnActionReceived(ActionBuffers actions)
    {
        // With neither a trainer nor a model, Unity ignores the mask and always goes left.
        Corridor.Place(transform, Mathf.Clamp(Cell + actions.DiscreteActions[0] - Stay, 0, LastCell));
    }
}
