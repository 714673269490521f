// One area of the scene in docs/unity-steps.md. It has not been compiled or run in Unity.
using Unity.MLAgents;
using UnityEngine;

// Two walkers must both stand on the goal. The area rewards them as a team, and restarts them.
public class Corridor : MonoBehaviour
{
    public const int Length = 7;

    public Transform goal;
    public Walker[] walkers;

    SimpleMultiAgentGroup team;
    int steps;

    public static void Place(Transform thing, int cell)
    {
        thing.localPosition = new Vector3(cell, thing.localPosition.y, thing.localPosition.z);
    }

    void Start()
    {
        team = new SimpleMultiAgentGroup();
        foreach (var walker in walkers) team.RegisterAgent(walker);
        Restart();
    }

    void FixedUpdate()
    {
        var distance = 0;
        foreach (var walker in walkers) distance += Mathf.Abs(walker.ToGoal);
        team.AddGroupReward(-(float)distance / Length);

        var met = distance == 0;
        if (!met && ++steps < 2 * Length) return;
        Academy.Instance.StatsRecorder.Add("met", met ? 1 : 0); // logged as met_mean
        if (met) team.EndGroupEpisode();
        else team.GroupEpisodeInterrupted(); // a time limit: the last observation still has a value
        Restart();
    }

    void Restart()
    {
        steps = 0;
        var goalCell = Random.Range(0, Length);
        Place(goal, goalCell);
        foreach (var walker in walkers)
            Place(walker.transform, (goalCell + Random.Range(1, Length)) % Length);
    }
}
